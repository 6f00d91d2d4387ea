"""Binary codewords learned from motion, on a vocabulary that starts empty (Zhang, Lilly and Vela 2016)."""

import numpy as np

from loop_closure_ros.features import codewords
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.backend import Backend
from loop_closure_ros.places.indexes.inverted_file import InvertedFile
from loop_closure_ros.places.indexes.rows import Rows
from loop_closure_ros.places.vocabulary.adaptive import GrowingTree
from loop_closure_ros.records.keyframes import Features, Keyframe

MIN_SHARED_WORDS = 5
LEAF_CAPACITY = 500
LEAF_FACTOR = 0.5
NEW = -1


class MotionCodewords(Backend):
    """The masked distance is no metric. So a tree over the plain bits finds a leaf of words, and all are compared."""

    feature_types = ("orb",)

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.file = InvertedFile()
        self._tree = GrowingTree(LEAF_CAPACITY, LEAF_FACTOR)  # Its points are the words' bits.
        self._masks = Rows()

    def settings(self) -> object:
        return self.config.motion_codewords

    @property
    def words(self) -> int:
        return len(self._masks)

    def describe(self, keyframe: Keyframe, features: Features) -> Array:
        wanted = self.config.motion_codewords
        earlier = keyframe.preceding[::-1][: wanted.frames - 1]
        return codewords.merged(codewords.learn(keyframe.image, features.pixels, earlier), wanted.radius)

    def add(self, description: Array) -> None:
        words = self._look_up(description)
        new = words == NEW
        words[new] = self.words + np.arange(np.count_nonzero(new))
        self._tree.insert(description[codewords.BITS, new])
        self._masks.extend(description[codewords.MASK, new])
        self.file.add(words)

    def search(self, description: Array, searchable: Array) -> Array:
        """IBuILD's likelihood (Khan and Wollherr 2015): the old words that an image holds, against all others."""
        words = self._look_up(description)
        old = np.unique(words[words != NEW])
        document_frequencies, images, _ = self.file.postings(old)
        word_rarity = 1 / document_frequencies
        shared = np.bincount(images, minlength=len(self.file))
        shared_rarity = np.bincount(images, np.repeat(word_rarity, document_frequencies), len(self.file))
        held = shared * shared_rarity
        lacked = (len(old) - shared) * (word_rarity.sum() - shared_rarity).clip(0)
        likelihood = held / (held + lacked + np.count_nonzero(words == NEW)).clip(1e-9)
        return np.where(shared >= MIN_SHARED_WORDS, likelihood, 0)

    def _look_up(self, description: Array) -> Array:
        """The nearest word within the radius of each codeword, or NEW."""
        if not self.words:
            return np.full(description.shape[1], NEW)
        bits, masks = description
        queries, entries = self._tree.file.occurrences(self._tree.quantise(bits))
        words = self._tree.file.rows(entries)
        radius = self.config.motion_codewords.radius
        return codewords.nearest(bits, masks, self._tree.points.array, self._masks.array, queries, words, radius)
