"""A growing set of 256-bit descriptors that finds near neighbours in constant time.

Eight hash tables are keyed by different bits of the descriptor, so a near neighbour very likely shares a bucket in
one of them: locality-sensitive hashing by bit sampling (Indyk and Motwani 1998). The tables grow by linear hashing
(Litwin 1980): each insertion splits a few buckets by one more bit. So buckets stay short, nothing is forgotten, and
there is never a pause to rehash.
"""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features.hamming import popcount
from loop_closure_ros.geometry.poses import Array

TABLES = 8
FIRST_BUCKETS = 1 << 14
LOAD = 4  # Descriptors in the mean bucket.
LONGEST_WALK = 16  # A fuller bucket holds a pattern too common to tell places apart.
GROWTH_ROWS = 1 << 16
BATCH = 256
LINKS = 8  # A row is sixteen 32-bit numbers: the descriptor, then for each table the next row in its bucket.


class HashTables:
    def __init__(self) -> None:
        self._rows = np.zeros((GROWTH_ROWS, LINKS + TABLES), np.uint32)  # Row 0 stands for "none".
        self._heads = np.zeros((FIRST_BUCKETS, TABLES), np.uint32)
        self._buckets = FIRST_BUCKETS
        self._count = self._linked = 1

    def extend(self, descriptors: Array) -> None:
        """Append descriptors. They are hashed by the next search, so that loading a map hashes each only once."""
        start = self._count
        self._count += len(descriptors)
        _make_room(self._rows, self._count)
        self._rows[start : self._count, :LINKS] = descriptors.view(np.uint32)

    def near(self, queries: Array, radius: int) -> tuple[Array, Array, Array]:
        """Query index, stored index and distance of the pairs found within `radius` bits; a pair may repeat."""
        self._link()
        keys = np.require(queries, np.uint8, ["C", "W", "A"]).view(np.uint32)
        return _near(self._rows, self._heads, self._buckets, keys, radius)

    def _link(self) -> None:
        wanted = max(FIRST_BUCKETS, self._count // LOAD)
        _make_room(self._heads, wanted)
        if self._linked > 1:
            _split(self._rows, self._heads, self._buckets, wanted)
        _insert(self._rows, self._heads, wanted, self._linked, self._count)
        self._buckets = wanted
        self._linked = self._count


def _make_room(array: Array, rows: int) -> None:
    if rows > len(array):  # In place: the allocator remaps a large block without copying it.
        array.resize((rows + GROWTH_ROWS, array.shape[1]), refcheck=False)


@compiled
def _key(rows: Array, row: int, table: int) -> int:
    """32 bits of a descriptor. Each half holds all of ORB's tests, at far-apart angles, so they seldom agree."""
    key = 0
    for word in range(LINKS):
        key |= rows[row, (table + 3 * word) & (LINKS - 1)] & (0x01010101 << word)
    return key


@compiled
def _bucket(key: int, buckets: int, span: int) -> int:
    bucket = key & (2 * span - 1)
    return bucket if bucket < buckets else bucket - span


@compiled
def _span(buckets: int) -> int:
    """The largest power of two that is at most `buckets`."""
    return 1 << int(np.log2(buckets + 0.5))


@compiled
def _insert(rows: Array, heads: Array, buckets: int, start: int, end: int) -> None:
    span = _span(buckets)
    chosen = np.empty((BATCH, TABLES), np.uint32)
    for first in range(start, end, BATCH):  # Hashing apart from linking lets the cache misses overlap.
        for row in range(first, min(end, first + BATCH)):
            for table in range(TABLES):
                chosen[row - first, table] = _bucket(_key(rows, row, table), buckets, span)
        for row in range(first, min(end, first + BATCH)):
            for table in range(TABLES):
                bucket = chosen[row - first, table]
                rows[row, LINKS + table] = heads[bucket, table]
                heads[bucket, table] = row


@compiled
def _split(rows: Array, heads: Array, buckets: int, wanted: int) -> None:
    """Add buckets, each taking about half the rows of an older one, in their order."""
    for new in range(buckets, wanted):
        span = _span(new)
        for table in range(TABLES):
            row = heads[new - span, table]
            heads[new - span, table] = 0
            last_old = 0
            last_new = 0
            while row:
                following = rows[row, LINKS + table]
                rows[row, LINKS + table] = 0
                if _key(rows, row, table) & span:
                    bucket = new
                    last = last_new
                    last_new = row
                else:
                    bucket = new - span
                    last = last_old
                    last_old = row
                if last:
                    rows[last, LINKS + table] = row
                else:
                    heads[bucket, table] = row
                row = following


@compiled
def _near(rows: Array, heads: Array, buckets: int, queries: Array, radius: int) -> tuple[Array, Array, Array]:
    stored = rows.view(np.uint64)
    wanted = queries.view(np.uint64)
    span = _span(buckets)
    walks = len(queries) * TABLES  # One along the bucket of each query in each table.
    at = np.empty(walks, np.uint32)
    walk = np.arange(walks).astype(np.uint32)
    for k in range(walks):
        at[k] = heads[_bucket(_key(queries, k // TABLES, k % TABLES), buckets, span), k % TABLES]
    hits = np.empty((3, walks * LONGEST_WALK + 1), np.int32)
    count = 0
    for _ in range(LONGEST_WALK):  # All buckets advance in step, so that their cache misses overlap.
        going = 0
        for k in range(walks):
            at[going] = at[k]
            walk[going] = walk[k]
            going += at[k] != 0
        walks = going
        for k in range(walks):
            row = at[k]
            query = walk[k] // TABLES
            bits = 0
            for word in range(4):
                bits += popcount(stored[row, word] ^ wanted[query, word])
            hits[0, count] = query
            hits[1, count] = row - 1
            hits[2, count] = bits
            count += bits <= radius
            at[k] = rows[row, LINKS + walk[k] % TABLES]
    return hits[0, :count], hits[1, :count], hits[2, :count]
