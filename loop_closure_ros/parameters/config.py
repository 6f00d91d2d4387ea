"""The whole configuration: one tree that every stage and node shares."""

from dataclasses import dataclass, replace

from loop_closure_ros.parameters import backends
from loop_closure_ros.parameters.camera import MAX_CAMERAS, KeyframeParameters, OdometryParameters, RigParameters
from loop_closure_ros.parameters.declare import param
from loop_closure_ros.parameters.graph import GraphParameters
from loop_closure_ros.parameters.grid import GridParameters
from loop_closure_ros.parameters.learned import (
    AlikedParameters,
    Dinov2Parameters,
    EdgePoint2Parameters,
    ModelParameters,
)
from loop_closure_ros.parameters.live import FrameParameters, LinkParameters, TopicParameters
from loop_closure_ros.parameters.localisation import LocalisationParameters
from loop_closure_ros.parameters.map import MapParameters
from loop_closure_ros.parameters.place import FeatureParameters, SearchParameters
from loop_closure_ros.parameters.verification import VerificationParameters


@dataclass(frozen=True)
class Config:
    backend: str = param("voting", "Place-recognition method. Join several with + to require that they agree.")
    sensor: str = param(
        "auto",
        "What to use; auto prefers depth, then stereo.",
        choices=("auto", "mono", "stereo", "rgbd"),
        read_only=True,
    )
    robot: str = param("", "Name of this robot in a shared map; a node's namespace if empty.", read_only=True)
    threads: int = param(1, "Most cores to use. From 2, an offline run overlaps its stages.", (1, 256), read_only=True)
    device: str = param(
        "auto", "Where neural networks run; auto prefers a GPU.", choices=("auto", "cpu", "cuda"), read_only=True
    )
    use_sim_time: bool = param(False, "Nodes only: take the time from /clock, as in simulation or from a bag.")
    calibration: str = param("", "A calibration file to use instead of CameraInfo.", read_only=True)
    topics: TopicParameters = TopicParameters()
    frames: FrameParameters = FrameParameters()
    link: LinkParameters = LinkParameters()
    keyframes: KeyframeParameters = KeyframeParameters()
    odometry: OdometryParameters = OdometryParameters()
    features: FeatureParameters = FeatureParameters()
    search: SearchParameters = SearchParameters()
    verification: VerificationParameters = VerificationParameters()
    graph: GraphParameters = GraphParameters()
    map: MapParameters = MapParameters()
    localization: LocalisationParameters = LocalisationParameters()
    grid: GridParameters = GridParameters()
    retrieval: backends.RetrievalParameters = backends.RetrievalParameters()
    bovw: backends.BovwParameters = backends.BovwParameters()
    vocabulary_tree: backends.VocabularyTreeParameters = backends.VocabularyTreeParameters()
    adaptive_tree: backends.AdaptiveTreeParameters = backends.AdaptiveTreeParameters()
    vlad: backends.VladParameters = backends.VladParameters()
    fisher: backends.FisherParameters = backends.FisherParameters()
    gist: backends.GistParameters = backends.GistParameters()
    cnn: backends.CnnParameters = backends.CnnParameters()
    motion_codewords: backends.MotionCodewordsParameters = backends.MotionCodewordsParameters()
    models: ModelParameters = ModelParameters()
    dinov2: Dinov2Parameters = Dinov2Parameters()
    aliked: AlikedParameters = AlikedParameters()
    edgepoint2: EdgePoint2Parameters = EdgePoint2Parameters()
    rig: RigParameters = RigParameters()

    @property
    def cameras(self) -> tuple[int, ...]:
        """The numbers of the cameras that have a topic."""
        return 0, *(view for view in range(1, MAX_CAMERAS) if getattr(self.rig, f"camera{view}").image)

    def of_camera(self, view: int) -> "Config":
        """As if that camera of the rig were the only one."""
        if view == 0:
            return self
        own = getattr(self.rig, f"camera{view}")
        sensor = "mono" if self.sensor == "mono" else "auto"
        if sensor == "auto" and (own.depth or own.right_image):
            sensor = "rgbd" if own.depth else "stereo"
        topics = TopicParameters(own.image, own.camera_info, own.depth, own.right_image, odometry=self.topics.odometry)
        return replace(
            self,
            sensor=sensor,
            calibration=own.calibration,
            topics=replace(topics, lens=self.topics.lens, depth_scale=self.topics.depth_scale),
            odometry=replace(self.odometry, mount=own.mount, image_delay=own.image_delay),
            features=replace(self.features, mask=own.mask),
        )

    @property
    def feature_kind(self) -> str:
        """Descriptors of two kinds cannot be compared."""
        models = {"aliked": self.aliked.model, "edgepoint2": self.edgepoint2.model}
        return models.get(self.features.type, self.features.type)

    @property
    def has_learned_features(self) -> bool:
        return self.features.fallback != "none" or self.feature_kind != self.features.type

    @property
    def with_fallback(self) -> "Config | None":
        """The same, with the fallback as its type of features. None if there is no other type to fall back on."""
        if self.features.fallback in ("none", self.features.type):
            return None
        return replace(self, features=replace(self.features, type=self.features.fallback))

    @property
    def backend_names(self) -> list[str]:
        """One name, or the members of a conjunction."""
        return [name.strip() for name in self.backend.split("+")]

    @property
    def preceding_frames(self) -> int:
        """Camera frames that a keyframe has to bring along."""
        return self.motion_codewords.frames - 1 if "motion_codewords" in self.backend_names else 0
