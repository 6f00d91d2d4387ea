"""The inverted file (Sivic and Zisserman 2003): for each word, where it occurs.

Weights are tf-idf, with the idf of the present images. The L1 score is that of Nister and Stewenius 2006.
"""

from array import array
from collections import defaultdict

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.indexes.rows import Rows

# An entry stands for one descriptor: its image's number, shifted, and its own number within that image.
FEATURE_BITS = 11
MAX_FEATURES = 1 << FEATURE_BITS
NEGLIGIBLE = 1e-6  # What rounding may leave of a zero norm.


class InvertedFile:
    """The idf of a word is ln N - ln N_w, so each image's norm is a polynomial in ln N.

    Its coefficients, the `moments`, change only with the lists of the image's own words. That keeps every norm exact
    without ever visiting the whole file.
    """

    def __init__(self) -> None:
        self.lists: defaultdict[int, array[int]] = defaultdict(lambda: array("I"))
        self._moments = Rows()  # Sums over an image's words of n, n l, n², n² l and n² l², where l is ln N_w.
        self._starts = Rows()
        self._descriptors = 0

    def __len__(self) -> int:
        return len(self._starts)

    def add(self, words: Array) -> None:
        """Append an image, given the word of each of its descriptors; at most MAX_FEATURES."""
        entries = (len(self) << FEATURE_BITS) + np.arange(len(words))
        self._moments.extend(np.zeros((1, 5)))
        self._starts.extend(np.array([self._descriptors]))
        self._descriptors += len(words)
        self.put(words, entries)

    def put(self, words: Array, entries: Array) -> None:
        """Append each entry to its word's list. The lists must stay in ascending order."""
        distinct = np.unique(words)
        self._update_moments(distinct, -1.0)
        for word, entry in zip(words.tolist(), entries.tolist(), strict=True):
            self.lists[word].append(entry)
        self._update_moments(distinct, 1.0)

    def take(self, words: Array) -> Array:
        """Empty the lists of these distinct words, and return their entries in ascending order."""
        self._update_moments(words, -1.0)
        _, entries = self._gather(words)
        for word in words.tolist():
            self.lists.pop(word, None)
        return np.sort(entries)

    def size(self, word: int) -> int:
        return len(self.lists.get(word, ()))

    def rows(self, entries: Array) -> Array:
        """Number descriptors through all images, in the order in which they were added."""
        return self._starts.array[entries >> FEATURE_BITS] + (entries & (MAX_FEATURES - 1))

    def occurrences(self, words: Array) -> tuple[Array, Array]:
        """Every entry of these words, each after the position in `words` that it belongs to."""
        sizes, entries = self._gather(words)
        return np.repeat(np.arange(len(words)), sizes), entries

    def postings(self, words: Array) -> tuple[Array, Array, Array]:
        """How many images hold each word; then, word after word, those images and how often they hold it."""
        return _postings(*self._gather(words))

    def scores(self, words: Array, cosine: bool = False) -> Array:
        """Similarity of a query to each image: 1 - half the L1 distance of their histograms, or their cosine."""
        if not len(self):
            return np.zeros(0)
        distinct, repeats = np.unique(words, return_counts=True)
        document_frequencies, images, counts = self.postings(distinct)
        log_images = np.log(len(self))
        idf = np.where(document_frequencies > 0, log_images - np.log(document_frequencies.clip(1)), 0)
        n, nl, nn, nnl, nnll = self._moments.array.T
        query: Array = repeats * idf
        if cosine:
            squared_norms = nn * log_images**2 - 2 * nnl * log_images + nnll
            scales = np.where(squared_norms > NEGLIGIBLE, squared_norms.clip(NEGLIGIBLE) ** -0.5, 0)
            query /= np.linalg.norm(query, 2) or 1
        else:
            norms = n * log_images - nl
            scales = np.where(norms > NEGLIGIBLE, norms.clip(NEGLIGIBLE) ** -1, 0)
            query /= np.linalg.norm(query, 1) or 1
        return _overlaps(document_frequencies, images, counts, idf, query, scales, cosine).clip(0, 1)

    def _gather(self, words: Array) -> tuple[Array, Array]:
        lists = [self.lists.get(word, b"") for word in words.tolist()]
        sizes = np.fromiter(map(len, lists), np.int64, len(lists))
        return sizes, np.frombuffer(b"".join(lists), np.uint32)

    def _update_moments(self, words: Array, sign: float) -> None:
        _add_moments(*self.postings(words), sign, self._moments.array)


@compiled
def _postings(sizes: Array, entries: Array) -> tuple[Array, Array, Array]:
    document_frequencies = np.zeros_like(sizes)
    images = np.empty(len(entries), np.int32)
    counts = np.zeros(len(entries), np.int32)
    start = 0
    last = -1
    for word, size in enumerate(sizes):
        before = last
        previous = -1
        for i in range(start, start + size):
            image = int(entries[i] >> FEATURE_BITS)
            last += image != previous
            images[last] = previous = image
            counts[last] += 1
        document_frequencies[word] = last - before
        start += size
    return document_frequencies, images[: last + 1], counts[: last + 1]


@compiled
def _add_moments(document_frequencies: Array, images: Array, counts: Array, sign: float, moments: Array) -> None:
    start = 0
    for size in document_frequencies:
        log = np.log(size)
        for i in range(start, start + size):
            image = images[i]
            n = sign * counts[i]
            moments[image, 0] += n
            moments[image, 1] += n * log
            moments[image, 2] += n * counts[i]
            moments[image, 3] += n * counts[i] * log
            moments[image, 4] += n * counts[i] * log * log
        start += size


@compiled
def _overlaps(
    document_frequencies: Array, images: Array, counts: Array, idf: Array, query: Array, scales: Array, cosine: bool
) -> Array:
    overlaps = np.zeros(len(scales))
    start = 0
    for word, size in enumerate(document_frequencies):
        for i in range(start, start + size):
            weight = counts[i] * idf[word] * scales[images[i]]
            overlaps[images[i]] += query[word] * weight if cosine else min(query[word], weight)
        start += size
    return overlaps
