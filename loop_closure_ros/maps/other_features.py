"""A map's views with another kind of features than it was made with. They come from the stored images, on demand."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from loop_closure_ros.features.depth import with_features
from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.features.fixed import COMPARED_VIEWS, FixedFeatures
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.reading import CACHED_VIEWS
from loop_closure_ros.records.keyframes import Features, Keyframe, KeyframePose, SessionId, View, ViewId

OTHER_SCENE = 8  # Keyframes. Between nearer ones, what lies straight ahead would seem to travel with the camera.


class OtherFeatures:
    """`keep` may add new features to the map. Beyond that, only the most recently used are remembered."""

    def __init__(self, map_file: MapFile, extractor: Extractor, keep: Callable[[View], None]) -> None:
        self._map = map_file
        self.extractor = extractor
        self._keep = keep
        self._recent: OrderedDict[ViewId, Features] = OrderedDict()
        self._fixed: dict[tuple[SessionId, int], FixedFeatures] = {}  # By session and camera.

    def has(self, view: ViewId) -> bool:
        """Whether nothing has to be extracted for this view."""
        return view in self._recent or self._map.has_features(view, self.extractor.kind)

    def converted(self, view: View) -> View:
        """A stored view, with the extractor's kind of features in place of its own."""
        view_id = view.pose.view_id
        if view.features.kind == self.extractor.kind:
            return view
        features = self._recent.get(view_id)
        if features is None:
            features = self._map.features(view_id, self.extractor.kind)
        if features is None:
            return self.extracted(view, self._map.keyframe(*view_id))
        self._remember(view_id, features)
        if features.inverse_depths is None or view.features.inverse_depths is None:
            return with_features(view, features)
        return replace(view, features=features)

    def unless_damaged(self, view: View) -> View | None:
        """As `converted`, but None if the keyframe's image or features are damaged."""
        return self._map.unless_damaged(lambda _: self.converted(view), view.pose.id)

    def extracted(self, view: View, images: Keyframe, remember: bool = True) -> View:
        """A view, stored or new, with features from its image."""
        pose = view.pose
        view = with_features(view, self.extractor.extract(images, self._fixed_features(pose)))
        if remember and pose.id in self._map:
            self._remember(pose.view_id, view.features)
            self._keep(view)
        return view

    def _fixed_features(self, pose: KeyframePose) -> FixedFeatures:
        """A few keyframes from all over the session show which features travel with the camera.

        Sessions are kept apart, since one view in another light would seem to be fixed all over.
        """
        camera = pose.id.session_id, pose.view
        if camera not in self._fixed:
            fixed = self._fixed[camera] = FixedFeatures(OTHER_SCENE)
            session = [each.id for each in self._map.poses() if each.id.session_id == pose.id.session_id]
            ranks = np.linspace(0, len(session) - 1, min(len(session), COMPARED_VIEWS)).astype(int)
            for sample in (session[rank] for rank in ranks):
                if any(each.view == pose.view for each in self._map.view_poses(sample)):
                    images = self._map.unless_damaged(partial(self._map.keyframe, view=pose.view), sample)
                    if images is not None:
                        self.extractor.extract(images, fixed)
        return self._fixed[camera]

    def _remember(self, view: ViewId, features: Features) -> None:
        self._recent[view] = features
        self._recent.move_to_end(view)
        if len(self._recent) > CACHED_VIEWS:
            self._recent.popitem(last=False)
