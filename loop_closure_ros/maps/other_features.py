"""A map's views with another kind of features than it was made with. They come from the stored images, on demand."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace

from loop_closure_ros.features.depth import with_features
from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.maps.map_file import CACHED_VIEWS, MapFile
from loop_closure_ros.records.keyframes import Features, View, ViewId


class OtherFeatures:
    """The map keeps them while `may_write` says so. Otherwise only the most recently used are remembered."""

    def __init__(self, map_file: MapFile, extractor: Extractor, may_write: Callable[[], bool]) -> None:
        self._map = map_file
        self._extractor = extractor
        self._may_write = may_write
        self._recent: OrderedDict[ViewId, Features] = OrderedDict()

    def has(self, view: ViewId) -> bool:
        """Whether nothing has to be extracted for this view."""
        return view in self._recent or self._map.has_features(view, self._extractor.kind)

    def converted(self, view: View) -> View:
        """A stored view, with the extractor's kind of features in place of its own."""
        view_id = view.pose.view_id
        if view.features.kind == self._extractor.kind:
            return view
        features = self._recent.get(view_id)
        if features is None:
            features = self._map.features(view_id, self._extractor.kind)
        if features is None:
            view = with_features(view, self._extractor.extract(self._map.keyframe(*view_id), stored=True))
            self.keep(view)
            return view
        self._remember(view_id, features)
        if features.inverse_depths is None or view.features.inverse_depths is None:
            return with_features(view, features)
        return replace(view, features=features)

    def keep(self, view: View) -> None:
        """Take the features that a stored view has been given."""
        self._remember(view.pose.view_id, view.features)
        if self._may_write():
            self._map.add_features(view.pose.view_id, view.features)

    def _remember(self, view: ViewId, features: Features) -> None:
        self._recent[view] = features
        self._recent.move_to_end(view)
        if len(self._recent) > CACHED_VIEWS:
            self._recent.popitem(last=False)
