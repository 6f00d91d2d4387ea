"""The camera stage: pairs images with odometry and calibration, and selects the keyframes."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array, Pose, between
from loop_closure_ros.intake.backlog import Backlog, Waiting
from loop_closure_ros.intake.clocks import ImageClock, OffsetWatch
from loop_closure_ros.intake.locator import Location, Locator
from loop_closure_ros.intake.lookout import Lookout
from loop_closure_ros.intake.odometry import Stretch
from loop_closure_ros.intake.selection import Selector
from loop_closure_ros.intake.sensors import equip
from loop_closure_ros.intake.triggers import Triggers
from loop_closure_ros.intake.working_size import to_working_size
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.inputs import NANOSECONDS, Event, Frame, Odometry, frame_name
from loop_closure_ros.records.keyframes import Keyframe, KeyframeId, KeyframePose
from loop_closure_ros.records.localisation import Latest
from loop_closure_ros.troubles import Troubles

RATE_SLACK = 0.9  # Or jitter would make a camera at just the highest rate lose every other frame.


@dataclass
class _Session:
    number: int
    first_frame: int
    rewinds: int
    selector: Selector
    stretch: Stretch | None = None
    keyframes: int = 0


class CameraStage:
    """Takes events in any interleaving and gives the same keyframes. Bad input is counted, reported and skipped.

    `on_frame` hears of every frame that has odometry, keyframe or not. Its id is that of the next keyframe.
    Without a `lookout`, no pixel is touched while the odometry rests.
    """

    def __init__(
        self,
        config: Config,
        first_session: int = 0,
        on_frame: Callable[[KeyframePose], None] | None = None,
        lookout: Lookout | None = None,
    ) -> None:
        self.counts: Counter[str] = Counter(frames=0, keyframes=0, dropped=0)
        self.troubles = Troubles(self.counts)
        self._on_frame = on_frame
        self._lookout = lookout
        self._locator = Locator(config.odometry, self.troubles)
        self._clock = ImageClock(self.troubles)
        self._offset = OffsetWatch(self.troubles)
        self._triggers = Triggers(self.troubles)
        self._backlog = Backlog()
        self._recent: deque[tuple[int, Frame]] = deque()
        self._optical_frame = ""
        self._considered: tuple[int, int] | None = None  # Rewinds and stamp of the last frame within the rate.
        self._next_session = first_session
        self._session: _Session | None = None
        self._starting = True
        self._forced = False
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._config = config
        self._wait = round(config.odometry.wait * NANOSECONDS)
        self._recent = deque(self._recent, maxlen=config.preceding_frames)

    def add(self, event: Event) -> None:
        try:
            if isinstance(event, Frame):
                self._add_frame(event)
            elif isinstance(event, Odometry):
                self._locator.add_odometry(event)
            else:
                self._locator.add_transform(event)
        except InputError as error:
            self.troubles.report("refused poses", str(error))
        self._offset.compare(self._clock.latest, self._locator.newest(self._optical_frame))

    def pop(self) -> Keyframe | None:
        """The next keyframe, or None until more events have come."""
        while self._backlog.entries:
            entry, may_wait = self._backlog.entries[0], self._backlog.may_wait(self._wait)
            location = self._locator.locate(entry.stamp if entry.stamped else None, entry.optical_frame, not may_wait)
            if may_wait and self._lacks_something(entry, location):
                return None
            self._starting = False
            keyframe = self._decide(self._backlog.take(), location)
            self._locator.advance(location, entry.stamp, entry.optical_frame)
            if keyframe is not None:
                return keyframe
        return None

    def finish(self) -> None:
        """The input has ended or paused: let the frames so far go on without what they wait for."""
        self._locator.finish()
        self._backlog.release()

    def trigger(self, stamp: int) -> None:
        """Ask for a keyframe at `stamp`, from the nearest image."""
        if self._config.keyframes.triggered:
            self._triggers.add(stamp)
        else:
            self.troubles.report("missed triggers", "triggers are ignored, since keyframes.triggered is false")

    def force_keyframe(self) -> None:
        """Make the next frame a keyframe, even at rest."""
        self._forced = True

    def new_session(self) -> None:
        self._session = None

    def latest(self) -> Latest:
        """The newest odometry, which need not wait for an image."""
        stretch = self._locator.newest_stretch(self._optical_frame)
        session = None
        if self._session is not None and self._session.stretch in (None, stretch):
            session = self._config.robot, self._session.number
        look = None if self._lookout is None else self._lookout.look
        if stretch is None:
            return Latest(self._clock.latest or 0, None, None, session, look)
        odometry = stretch.newest
        return Latest(odometry.stamp, odometry, stretch, session, look)

    def _add_frame(self, frame: Frame) -> None:
        number, clock = self.counts["frames"], self._clock
        self.counts["frames"] += 1
        if frame.stamp:
            frame = replace(frame, stamp=frame.stamp - round(self._config.odometry.image_delay * NANOSECONDS))
        if not clock.accept(frame.stamp):
            return
        self._optical_frame = frame_name(frame.optical_frame)
        if self._starting:
            self._backlog.calibrate(frame)
        wanted = self._within_rate(frame.stamp)
        entry = Waiting(
            number=number,
            stamp=frame.stamp,
            optical_frame=self._optical_frame,
            rewinds=clock.rewinds,
            elapsed=clock.elapsed,
            stamped=not clock.stopped,
            frame=frame if wanted else None,
            preceding=tuple(self._recent) if wanted else (),
        )
        self._recent.append((number, frame))
        self.counts["dropped"] += self._backlog.append(entry, self._wait)
        if clock.stopped:
            self._backlog.release()

    def _within_rate(self, stamp: int) -> bool:
        parameters = self._config.keyframes
        if parameters.keep_all or parameters.triggered or self._clock.stopped:
            return True
        if self._considered is not None:
            rewinds, last = self._considered
            if rewinds == self._clock.rewinds and stamp - last < RATE_SLACK * NANOSECONDS / parameters.max_rate:
                self.counts["too soon"] += 1
                return False
        self._considered = self._clock.rewinds, stamp
        return True

    def _lacks_something(self, entry: Waiting, location: Location) -> bool:
        """What has never come is waited for only at the start, where topics connect one after the other."""
        if location.lack:
            return True
        if self._config.keyframes.triggered and self._triggers.undecided(entry.stamp, self._following(1)):
            return True
        if not self._starting or (frame := entry.frame) is None:
            return False
        stereo_incomplete = frame.right_frame and (frame.right_camera is None or self._baseline(frame) is None)
        no_odometry = location.stretch is None and self._config.odometry.source != "none"
        return bool(frame.camera is None or stereo_incomplete or no_odometry or self._locator.expects_messages)

    def _decide(self, entry: Waiting, location: Location) -> Keyframe | None:
        session = self._session_of(entry, location)
        pose = KeyframePose(
            KeyframeId(self._config.robot, session.number, session.keyframes),
            entry.number,
            entry.stamp,
            location.T_odom_body,
            location.T_body_camera,
            location.odom_frame,
            location.body_frame,
        )
        if self._on_frame is not None and pose.T_odom_body is not None:
            self._on_frame(pose)
        if entry.frame is None:
            return None
        try:
            keyframe = self._select(entry.frame, pose, session.selector)
            self._keep_lookout(entry.frame, keyframe)
        except InputError as error:
            self.troubles.report("refused images", str(error))
            return None
        if keyframe is None:
            return None
        session.keyframes += 1
        self.counts["keyframes"] += 1
        self._forced = False
        if location.lack:
            self.troubles.report("without odometry", f"{location.lack}; keyframes go on without odometry")
        preceding = [frame for number, frame in entry.preceding if number >= session.first_frame]
        return replace(keyframe, preceding=_working_images(preceding, keyframe.image.shape))

    def _keep_lookout(self, frame: Frame, keyframe: Keyframe | None) -> None:
        if self._lookout is None:
            return
        if keyframe is not None:
            self._lookout.note(keyframe)
        elif self._lookout.wants_keyframe(frame) and not self._config.keyframes.triggered:
            self.force_keyframe()

    def _session_of(self, entry: Waiting, location: Location) -> _Session:
        session = self._session
        broken = session and session.stretch and location.stretch and location.stretch is not session.stretch
        if session is None or broken or entry.rewinds != session.rewinds:
            selector = Selector(self._config.odometry.metric)
            session = self._session = _Session(self._next_session, entry.number, entry.rewinds, selector)
            self._next_session += 1
            self.counts["sessions"] += 1
        session.stretch = session.stretch or location.stretch
        return session

    def _select(self, frame: Frame, pose: KeyframePose, selector: Selector) -> Keyframe | None:
        parameters = self._config.keyframes
        T_odom_camera = None if pose.T_odom_body is None else pose.T_odom_body @ pose.T_body_camera
        trigger = self._triggers.nearest(frame.stamp, self._following(0))
        certain = self._forced or trigger is not None or (parameters.keep_all and not parameters.triggered)
        if not certain and (parameters.triggered or not selector.has_moved(T_odom_camera, parameters)):
            self.counts["not triggered" if parameters.triggered else "at rest"] += 1
            return None
        pixels = frame.load()
        image = to_working_size(pixels.image)
        if certain:
            selector.note(T_odom_camera)
        elif not selector.select(image, T_odom_camera, parameters):
            self.counts["same view"] += 1
            return None
        if trigger is not None:
            self._triggers.served()
            pose = self._restamped(pose, trigger, frame_name(frame.optical_frame))
        return equip(Keyframe(pose, image), frame, pixels, self._baseline(frame), self._config.sensor, self.troubles)

    def _restamped(self, pose: KeyframePose, stamp: int, optical_frame: str) -> KeyframePose:
        """Put the body where it was at `stamp`. The motion until the image becomes part of the camera's mount."""
        T_odom_body = self._locator.locate(stamp, optical_frame, hold=True).T_odom_body
        if T_odom_body is None or pose.T_odom_body is None:
            return replace(pose, stamp=stamp)
        T_body_camera = between(T_odom_body, pose.T_odom_body) @ pose.T_body_camera
        return replace(pose, stamp=stamp, T_odom_body=T_odom_body, T_body_camera=T_body_camera)

    def _baseline(self, frame: Frame) -> Pose | None:
        """`T_camera_right`. Two cameras that give the same frame name have no transform between them."""
        left, right = frame_name(frame.optical_frame), frame_name(frame.right_frame)
        if frame.T_camera_right is not None or right in ("", left):
            return frame.T_camera_right
        return self._locator.tree.lookup(left, right, frame.stamp, hold=True)

    def _following(self, position: int) -> int | None:
        entries = self._backlog.entries
        return entries[position].stamp if position < len(entries) else None


def _working_images(frames: list[Frame], shape: tuple[int, ...]) -> tuple[Array, ...]:
    images = []
    for frame in frames:
        with suppress(InputError):
            images.append(to_working_size(frame.load().image))
    return tuple(image for image in images if image.shape == shape)


def keyframes_of(events: Iterable[Event], config: Config) -> Iterator[Keyframe]:
    """The keyframes of a whole recording."""
    stage = CameraStage(config)
    for event in events:
        stage.add(event)
        yield from iter(stage.pop, None)
    stage.finish()
    yield from iter(stage.pop, None)
