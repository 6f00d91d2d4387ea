"""The camera stage: pairs images with odometry and calibration, and selects the keyframes."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.intake.backlog import Backlog, Waiting
from loop_closure_ros.intake.clocks import ImageClock, OffsetWatch
from loop_closure_ros.intake.locator import Location, Locator
from loop_closure_ros.intake.lookout import Lookout
from loop_closure_ros.intake.odometry import Stretch
from loop_closure_ros.intake.rig.moments import Moment, Moments
from loop_closure_ros.intake.rig.shots import RigViews, Shot, readable
from loop_closure_ros.intake.selection import Selector
from loop_closure_ros.intake.sensors import equip, with_preceding
from loop_closure_ros.intake.triggers import Triggers
from loop_closure_ros.parameters.camera import MAX_CAMERAS
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.inputs import NANOSECONDS, Event, Frame, Odometry, frame_name
from loop_closure_ros.records.keyframes import Keyframe, KeyframeId, KeyframePose
from loop_closure_ros.records.localisation import Latest
from loop_closure_ros.warning_log import WarningLog

RATE_SLACK = 0.9  # Or jitter would make a camera at just the highest rate lose every other frame.


@dataclass
class _Session:
    number: int
    first_frame: int
    rewinds: int
    selectors: defaultdict[int, Selector]  # By camera.
    stretch: Stretch | None = None
    keyframes: int = 0


class CameraStage:
    """Takes events in any interleaving and gives the same keyframes. Bad input is counted, reported and skipped.

    `on_frame` is called with every frame that has odometry, keyframe or not. Its id is that of the next keyframe.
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
        self.warnings = WarningLog(self.counts)
        self._on_frame = on_frame
        self._lookout = lookout
        self._locator = Locator(config, self.warnings)
        self._clock = ImageClock(self.warnings)
        self._offset = OffsetWatch(self.warnings)
        self._triggers = Triggers(self.warnings)
        self._backlog = Backlog()
        self._moments: Moments | None = None  # Only a rig needs them.
        self._rig_views = RigViews(self.warnings)
        self._recent: deque[tuple[int, Moment]] = deque()
        self._optical_frame = ""
        self._considered: tuple[int, int] | None = None  # Rewinds and stamp of the last frame within the rate.
        self._next_session = first_session
        self._session: _Session | None = None
        self._starting = True
        self._forced = False
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._config = config
        self._cameras = [config.of_camera(view) for view in range(MAX_CAMERAS)]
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
            self.warnings.report("refused poses", str(error))
        self._offset.compare(self._clock.latest, self._locator.newest(self._optical_frame))

    def pop(self) -> Keyframe | None:
        """The next keyframe, or None until more events have come."""
        while self._backlog.entries:
            entry = self._backlog.entries[0]
            may_wait = self._backlog.may_wait(self._wait)
            stamp = entry.stamp if entry.stamped else None
            location = self._locator.locate(stamp, entry.optical_frame, not may_wait, entry.view)
            shots = [Shot(frame, location) for frame in entry.frames[:1]]
            shots += [self._shot(frame, not may_wait) for frame in entry.frames[1:]]
            if may_wait and self._lacks_something(entry, location, shots):
                return None
            self._starting = False
            keyframe = self._decide(self._backlog.take(), location, shots)
            self._locator.advance(location, entry.stamp, entry.optical_frame)
            if keyframe is not None:
                return keyframe
        return None

    def finish(self) -> None:
        """The input has ended or paused: let the frames so far go on without what they wait for."""
        for moment in self._moments.complete(may_wait=False) if self._moments else ():
            self._add_moment(moment)
        self._locator.finish()
        self._backlog.release()

    def trigger(self, stamp: int) -> None:
        """Ask for a keyframe at `stamp`, from the nearest image."""
        if self._config.keyframes.triggered:
            self._triggers.add(stamp)
        else:
            self.warnings.report("missed triggers", "triggers are ignored, since keyframes.triggered is false")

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
        if frame.view not in frame.rig or not set(frame.rig) <= set(range(MAX_CAMERAS)):
            message = f"a rig's cameras are numbered from 0 to {MAX_CAMERAS - 1}, not {frame.view} of {frame.rig}"
            self.warnings.report("refused images", message)
            return
        if frame.stamp:
            delay = self._cameras[frame.view].odometry.image_delay
            frame = replace(frame, stamp=frame.stamp - round(delay * NANOSECONDS))
        if len(frame.rig) == 1:
            self._add_moment((frame,))
            return
        if self._moments is None or self._moments.rig != frame.rig:
            self._moments = Moments(frame.rig, self.warnings)
        for moment in self._moments.add(frame):
            self._add_moment(moment)

    def _add_moment(self, moment: Moment) -> None:
        frame = moment[0]
        number = self.counts["frames"]
        clock = self._clock
        self.counts["frames"] += 1
        if not clock.accept(frame.stamp):
            return
        self._optical_frame = frame_name(frame.optical_frame)
        for each in moment if self._starting else ():
            self._backlog.calibrate(each)
        wanted = self._within_rate(frame.stamp)
        entry = Waiting(
            number=number,
            stamp=frame.stamp,
            optical_frame=self._optical_frame,
            rewinds=clock.rewinds,
            elapsed=clock.elapsed,
            stamped=not clock.stopped,
            view=frame.view,
            frames=moment if wanted else (),
            preceding=tuple(self._recent) if wanted else (),
        )
        self._recent.append((number, moment))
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

    def _shot(self, frame: Frame, hold: bool) -> Shot:
        return Shot(frame, self._locator.locate(frame.stamp, frame_name(frame.optical_frame), hold, frame.view))

    def _lacks_something(self, entry: Waiting, location: Location, shots: Sequence[Shot]) -> bool:
        """What has never come is waited for only at the start, where topics connect one after the other."""
        if location.lack or any(shot.location.lack for shot in shots):
            return True
        if self._config.keyframes.triggered and self._triggers.undecided(entry.stamp, self._following(1)):
            return True
        if not self._starting or not shots:
            return False
        no_odometry = location.stretch is None and self._config.odometry.source != "none"
        return no_odometry or self._locator.expects_messages or any(map(self._lacks_calibration, entry.frames))

    def _lacks_calibration(self, frame: Frame) -> bool:
        stereo_incomplete = frame.right_frame and (frame.right_camera is None or self._baseline(frame) is None)
        return bool(frame.camera is None or stereo_incomplete)

    def _decide(self, entry: Waiting, location: Location, shots: Sequence[Shot]) -> Keyframe | None:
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
        if not shots:
            return None
        lead, *others = shots
        try:
            keyframe = self._select([lead, *self._rig_views.joinable(lead, others)], pose, session)
            self._keep_lookout(entry.frames, keyframe)
        except InputError as error:
            self.warnings.report("refused images", str(error))
            return None
        if keyframe is None:
            return None
        session.keyframes += 1
        self.counts["keyframes"] += 1
        self._forced = False
        if location.lack:
            self.warnings.report("without odometry", f"{location.lack}; keyframes go on without odometry")
        earlier = [frame for number, moment in entry.preceding if number >= session.first_frame for frame in moment]
        first, *views = (with_preceding(view, earlier) for view in keyframe.views)
        return replace(first, others=tuple(views))

    def _keep_lookout(self, moment: Moment, keyframe: Keyframe | None) -> None:
        if self._lookout is None:
            return
        frame = next((each for each in moment if each.view == self._lookout.view), None)
        if keyframe is not None:
            self._lookout.note(keyframe)
        elif frame and self._lookout.wants_keyframe(frame) and not self._config.keyframes.triggered:
            self.force_keyframe()

    def _session_of(self, entry: Waiting, location: Location) -> _Session:
        session = self._session
        broken = session and session.stretch and location.stretch and location.stretch is not session.stretch
        if session is None or broken or entry.rewinds != session.rewinds:
            selectors = defaultdict[int, Selector](lambda: Selector(self._config.odometry.metric))
            session = self._session = _Session(self._next_session, entry.number, entry.rewinds, selectors)
            self._next_session += 1
            self.counts["sessions"] += 1
        session.stretch = session.stretch or location.stretch
        return session

    def _select(self, shots: list[Shot], pose: KeyframePose, session: _Session) -> Keyframe | None:
        """Any camera may ask for a keyframe."""
        parameters = self._config.keyframes
        lead = shots[0].frame
        selectors = session.selectors
        trigger = self._triggers.nearest(lead.stamp, self._following(0))
        certain = self._forced or trigger is not None or (parameters.keep_all and not parameters.triggered)
        moved = [shot for shot in shots if selectors[shot.frame.view].has_moved(shot.T_odom_camera, parameters)]
        if not certain and (parameters.triggered or not moved):
            self.counts["not triggered" if parameters.triggered else "at rest"] += 1
            return None
        shots = readable(shots, self.warnings)
        differing = (
            shot
            for shot in shots
            if shot in moved and selectors[shot.frame.view].differs(shot.thumbnail, shot.T_odom_camera, parameters)
        )
        asking = None if certain else next(differing, None)
        if not certain and asking is None:
            self.counts["same view"] += 1
            return None
        for shot in shots:
            selectors[shot.frame.view].note(shot.T_odom_camera, None if certain else shot.thumbnail)
        if trigger is not None:
            self._triggers.served()
            pose = self._restamped(pose, trigger, lead)
        if len(lead.rig) > 1:
            shots = self._rig_views.clear(shots, asking)
        first, *others = (self._equipped(shot, pose) for shot in sorted(shots, key=lambda shot: shot.frame.view))
        return replace(first, others=tuple(others))

    def _equipped(self, shot: Shot, pose: KeyframePose) -> Keyframe:
        frame = shot.frame
        sensor = self._cameras[frame.view].sensor
        return equip(shot.as_view_of(pose), frame, shot.pixels, self._baseline(frame), sensor, self.warnings)

    def _restamped(self, pose: KeyframePose, stamp: int, lead: Frame) -> KeyframePose:
        """Put the body where it was at `stamp`."""
        T_odom_body = self._locator.locate(stamp, frame_name(lead.optical_frame), True, lead.view).T_odom_body
        if T_odom_body is None or pose.T_odom_body is None:
            return replace(pose, stamp=stamp)
        return replace(pose, stamp=stamp, T_odom_body=T_odom_body)

    def _baseline(self, frame: Frame) -> Pose | None:
        """`T_camera_right`. Two cameras that give the same frame name have no transform between them."""
        left = frame_name(frame.optical_frame)
        right = frame_name(frame.right_frame)
        if frame.T_camera_right is not None or right in ("", left):
            return frame.T_camera_right
        return self._locator.tree.lookup(left, right, frame.stamp, hold=True)

    def _following(self, position: int) -> int | None:
        entries = self._backlog.entries
        return entries[position].stamp if position < len(entries) else None


def keyframes_of(events: Iterable[Event], config: Config) -> Iterator[Keyframe]:
    """The keyframes of a whole recording."""
    stage = CameraStage(config)
    for event in events:
        stage.add(event)
        yield from iter(stage.pop, None)
    stage.finish()
    yield from iter(stage.pop, None)
