import numpy as np

from loop_closure_ros.places.indexes.hash_tables import FIRST_BUCKETS, LOAD, HashTables


def test_growing_tables_forget_nothing_and_find_near_neighbours():
    random, tables = np.random.default_rng(0), HashTables()
    stored = random.integers(0, 256, (5 * FIRST_BUCKETS * LOAD, 32), np.uint8)
    for batch in np.array_split(stored, 40):
        tables.extend(batch)
        tables.near(batch[:1], 0)
    wanted = np.arange(0, len(stored), 331)

    def share_found(flip_rate):
        flips = np.packbits(random.random((len(wanted), 256)) < flip_rate, axis=1)
        queries, rows, distances = tables.near(stored[wanted] ^ flips, 50)
        assert (rows == wanted[queries]).all()
        assert (distances == np.unpackbits(flips, axis=1).sum(axis=1)[queries]).all()
        return len(set(queries)) / len(wanted)

    assert share_found(0) == 1
    assert share_found(0.06) > 0.9
