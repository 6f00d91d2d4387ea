"""Checks clocks and quality of service."""

from collections.abc import Sequence
from statistics import median

from loop_closure_ros.intake.clocks import MAX_OFFSET
from loop_closure_ros.recordings.messages.reading import stamp_of
from loop_closure_ros.recordings.messages.survey import Kind, Topic
from loop_closure_ros.recordings.messages.topics import Topics
from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.tools.doctor.findings import Diagnosis

OTHER_CLOCK = 3600 * NANOSECONDS  # Stamps this far from the wall clock come from a simulator or a bag.


def check_transport(
    diagnosis: Diagnosis, survey: Sequence[Topic], used: Sequence[Topic], topics: Topics, live: bool
) -> None:
    silent = [topic.name for topic in survey if not topic.count]
    if silent:
        diagnosis.note("topics", f"nothing came on {', '.join(silent)}")
    _check_qos(diagnosis, used)
    _check_clocks(diagnosis, used, topics, live)


def _check_qos(diagnosis: Diagnosis, used: Sequence[Topic]) -> None:
    for reliable, name in ((True, "reliable"), (False, "best effort")):
        names = [topic.name for topic in used if topic.reliable is reliable]
        if names:
            diagnosis.found("QoS", f"{name}: {', '.join(names)}")
    if any(topic.reliable is False for topic in used if topic.type.endswith("/Image")):
        diagnosis.note("QoS", "the nodes match best effort by themselves, but DDS loses many large images sent so")


def _check_clocks(diagnosis: Diagnosis, used: Sequence[Topic], topics: Topics, live: bool) -> None:
    timed = [topic for topic in used if topic.kind is not Kind.CAMERA_INFO and not topic.static]
    ages = {topic.name: _age(diagnosis, topic) for topic in timed}
    image_age = ages.pop(topics.image, None)
    if image_age is None:
        return
    for name, age in ages.items():
        if age is None:
            continue
        offset = image_age - age
        side = "ahead of" if offset > 0 else "behind"
        text = f"the stamps of {name} are {abs(offset) / NANOSECONDS:.3f} s {side} the images' as they arrive"
        if abs(offset) > MAX_OFFSET:
            diagnosis.fault("clocks", f"{text}. Put both on one clock")
        else:
            diagnosis.found("clocks", text)
    if live and abs(image_age) > OTHER_CLOCK:
        diagnosis.note("clocks", "the images are not stamped by this computer's clock, so use_sim_time is set")
        diagnosis.parameters["use_sim_time"] = True


def _age(diagnosis: Diagnosis, topic: Topic) -> int | None:
    """How old its stamps are when they arrive."""
    stamps = [
        (arrival, stamp_of(part))
        for arrival, message in zip(topic.arrivals, topic.samples, strict=True)
        for part in getattr(message, "transforms", [message])
    ]
    if len(stamps) > 1 and not any(stamp for _, stamp in stamps):
        diagnosis.fault("clocks", f"the stamps of {topic.name} are all zero, so nothing can be matched to it")
        return None
    return round(median(arrival - stamp for arrival, stamp in stamps)) if stamps else None
