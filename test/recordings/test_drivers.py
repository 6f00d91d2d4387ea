"""What particular drivers and transports send."""

import argparse
import gzip
import struct
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.bags import COMPRESSED, compressed, messages_of, raw, whole
from support.streams import CAMERA, drive, frame, stamp, view
from support.video import video_packets

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pixels import eight_bit
from loop_closure_ros.recordings import options
from loop_closure_ros.recordings.bags.reading import Bag
from loop_closure_ros.recordings.bags.writer import make_message
from loop_closure_ros.recordings.messages.cameras import CameraMessages
from loop_closure_ros.recordings.messages.images import grey_from_message
from loop_closure_ros.recordings.messages.reading import calibration_from_info
from loop_closure_ros.recordings.messages.survey import FFMPEG_PACKET
from loop_closure_ros.recordings.messages.topics import Topics
from loop_closure_ros.recordings.messages.video import with_video_decoded
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.records.inputs import Frame
from loop_closure_ros.tools.doctor.diagnosis import diagnose

TIMES = [index / 10 for index in range(24)]
DEPTH = np.full((240, 320), 2.5, np.float32)
INFO, IMAGE = (each.message for each in messages_of([frame(0)]))


def frames_of(path, reading=None):
    return [event for event in open_recording(path, reading).events() if isinstance(event, Frame)]


def packed(header, form, data):
    return make_message(COMPRESSED, header=header, format=form, data=np.frombuffer(data, np.uint8))


def diagnosis_of(bag):
    return diagnose(Bag(list(bag.glob("*.mcap"))).survey, RecordingOptions(), live=False)


def zstd(image, **changes):
    claimed = replace(image, **changes)
    fields = struct.pack("<IIBII", claimed.height, claimed.width, 0, claimed.step, len(image.encoding))
    return packed(image.header, "zstd", fields + image.encoding.encode() + gzip.compress(image.data.tobytes(), 1))


@pytest.mark.parametrize("with_raw", [True, False])
def test_zstd_topics_are_forms_of_their_images(tmp_path, with_raw):
    messages = []
    for each in messages_of(frame(t, depth=DEPTH) for t in TIMES[:3]):
        if each.topic in ("image", "depth"):
            messages.append(each._replace(topic=f"{each.topic}/zstd", type=COMPRESSED, message=zstd(each.message)))
        if with_raw or each.topic == "camera_info":
            messages.append(each)
    bag = whole("mcap")(tmp_path / "bag", messages)
    last = frames_of(bag)[-1]
    assert last.camera == CAMERA
    assert np.array_equal(last.load().image, view(0.2))
    assert np.array_equal(last.load().depth, DEPTH)
    diagnosis = diagnosis_of(bag)
    suffix = "" if with_raw else "/zstd"
    assert diagnosis.healthy
    assert (diagnosis.parameters["topics.image"], diagnosis.parameters["topics.depth"]) == (
        f"/image{suffix}",
        f"/depth{suffix}",
    )


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (packed(None, "zstd", b"short"), "damaged"),
        (replace(zstd(IMAGE), data=zstd(IMAGE).data[:500]), "but 240 rows"),
        (replace(zstd(IMAGE), data=np.concatenate([zstd(IMAGE).data[:22], np.ones(50, np.uint8)])), "damaged"),
        (zstd(IMAGE, step=2**31), "limit"),
    ],
)
def test_a_bad_zstd_image_is_refused_with_the_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        grey_from_message(message)


def video_messages(encoder="libx264", b_frames=0, kind=COMPRESSED):
    """A drive whose images are packets. Each has the header of the image in it."""
    messages = list(messages_of(drive(TIMES)))
    slots = [index for index, each in enumerate(messages) if each.topic == "image"]
    headers = [messages[slot].message.header for slot in slots]
    packets = video_packets(map(view, TIMES), encoder, b_frames)
    for slot, packet in zip(slots, packets, strict=True):
        message = packed(headers[packet.pts], "h264", bytes(packet))
        if kind == FFMPEG_PACKET:
            fields = {"width": 320, "height": 240, "encoding": "libx264", "pts": 0, "flags": 0, "is_bigendian": False}
            message = make_message(kind, header=message.header, data=message.data, **fields)
        messages[slot] = messages[slot]._replace(topic="image/compressed", type=kind, message=message)
    return messages


def assert_shows(image, seconds):
    assert np.abs(image.astype(int) - view(seconds)).mean() < 3


@pytest.mark.parametrize(
    ("encoder", "b_frames", "kind"),
    [
        ("libx264", 0, COMPRESSED),
        ("libx264", 2, FFMPEG_PACKET),
        ("libx265", 0, FFMPEG_PACKET),
        ("libx265", 2, COMPRESSED),
    ],
)
def test_video_topics_give_each_picture_at_its_stamp_whatever_their_label(tmp_path, encoder, b_frames, kind):
    frames = frames_of(whole("mcap")(tmp_path / "bag", video_messages(encoder, b_frames, kind)))
    assert [each.stamp for each in frames] == [stamp(seconds) for seconds in TIMES]
    for index in (23, 5, 11, 2):  # Few frames are loaded, and in any order.
        assert_shows(frames[index].load().image, TIMES[index])


def test_video_that_starts_between_keyframes_is_read_from_the_next(tmp_path):
    messages = [each for each in video_messages() if each.stamp > stamp(0)]
    bag = whole("mcap")(tmp_path / "bag", messages)
    frames = frames_of(bag)
    assert len(frames) == len(TIMES) - 1
    with pytest.raises(InputError, match=r"/image/compressed: .* next H\.264 or H\.265 keyframe"):
        frames[6].load()
    assert_shows(frames[7].load().image, TIMES[8])
    assert diagnosis_of(bag).healthy


def test_a_live_stream_goes_on_after_damaged_packets():
    packets = [each.message for each in video_messages() if each.type == COMPRESSED]
    packets[3].data = packets[3].data[:6]
    packets[4].data = np.concatenate([packets[4].data[:4], np.random.default_rng(0).integers(0, 256, 900, np.uint8)])
    images = []
    on_message = with_video_decoded(images.append)
    for message in [*packets, IMAGE]:
        on_message(message)
    assert [image.header for image in images[:-1]] == [packet.header for packet in packets]
    assert images[-1] is IMAGE
    assert_shows(grey_from_message(images[9]), TIMES[9])


def test_without_the_decoder_its_extra_is_named_unless_the_images_come_raw_too(tmp_path, monkeypatch):
    video = video_messages()
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(InputError, match=r"pip install '\.\[video\]'"):
        open_recording(whole("mcap")(tmp_path / "video", video))
    fewer = [each for each in messages_of(drive(TIMES[1:])) if each.topic == "image"]
    assert np.array_equal(frames_of(whole("mcap")(tmp_path / "both", video + fewer))[0].load().image, view(0.1))


@pytest.mark.parametrize(("matrix", "turns"), [((0, 1, -1, 0), -1), ((-1, 0, 0, -1), 2), ((0, -1, 1, 0), 1)])
def test_a_video_is_turned_as_its_track_header_says(tmp_path, matrix, turns):
    path = tmp_path / "phone.mp4"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, (320, 240))
    writer.write(np.dstack([view(0)] * 3))
    writer.release()
    content = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(content)
    (tmp_path / "K.csv").write_text("250,0,120\n0,250,160\n0,0,1\n")
    (first,) = frames_of(path, RecordingOptions(camera=tmp_path / "K.csv"))
    upright = np.rot90(view(0), turns)
    assert (first.camera.height, first.camera.width) == upright.shape
    assert np.abs(first.load().image.astype(int) - upright).mean() < 6


@pytest.mark.parametrize("offset", [7000, 29_300, 65_000])
@pytest.mark.parametrize("hot_rows", [0, 40])
def test_a_narrow_band_of_16_bit_values_keeps_its_contrast_beside_hot_and_dead_pixels(offset, hot_rows):
    counts = offset + 2 * view(0).astype(np.uint16)
    counts[:hot_rows] = 65_535
    counts[0, 0] = 0
    scene = grey_from_message(raw(counts, "mono16"))[40:]
    assert scene.std() > 40
    assert np.corrcoef(scene.ravel(), view(0)[40:].ravel())[0, 1] > 0.98


def test_the_noise_of_a_blank_thermal_view_is_not_raised_to_a_scene():
    noise = np.random.default_rng(0).normal(29_500, 2, (240, 320)).astype(np.uint16)
    assert eight_bit(noise).std() < 5


def test_a_bayer_image_that_was_made_grey_for_jpeg_is_not_demosaiced_again():
    message = compressed(view(0), ".jpg", "bayer_rggb8; jpeg compressed mono8")
    assert np.array_equal(grey_from_message(message), cv2.imdecode(message.data, 0))


def with_tx(metres):
    projection = INFO.p.copy()
    projection[3] = CAMERA.fx * metres
    return replace(INFO, p=projection)


@pytest.mark.parametrize(
    ("first", "second", "first_tx", "second_tx", "wanted"),
    [
        pytest.param("left", "right", 0, -0.075, 0.075, id="ROS"),
        pytest.param("left", "right", -0.075, 0, 0.075, id="depthai-ros"),
        pytest.param("left", "right", 0.075, 0, 0.075, id="origin at the right camera"),
        pytest.param("right", "left", -0.075, 0, -0.075, id="right camera first"),
    ],
)
def test_the_baseline_points_to_the_right_camera(first, second, first_tx, second_tx, wanted):
    camera = CameraMessages(Topics(image=f"/{first}/image", right=f"/{second}/image"), None)
    camera.add_info(with_tx(first_tx))
    camera.add_info(with_tx(second_tx), right=True)
    assert camera.calibration.T_camera_right[:3, 3] == pytest.approx([wanted, 0, 0])


def test_orbbec_lays_four_fisheye_coefficients_out_as_eight():
    info = replace(INFO, distortion_model="equidistant", d=np.array([0.1, 0.2, 0, 0, 0.3, 0.4, 0, 0]))
    assert calibration_from_info(info).camera.distortion == (0.1, 0.2, 0.3, 0.4)
    with pytest.raises(InputError, match="takes 4 coefficients, not 8"):
        calibration_from_info(replace(info, d=np.full(8, 0.1)))


def test_undistorted_images_take_the_projection_matrix():
    camera = CameraMessages(Topics(image="/camera/color/image_undistorted"), None)
    camera.add_info(replace(INFO, k=INFO.k * 1.1, d=np.array([-0.2, 0.1, 0, 0, 0])))
    assert camera.calibration.camera == CAMERA


def test_a_live_camera_gives_its_size_to_a_file_that_has_none(tmp_path):
    (tmp_path / "K.csv").write_text("250,0,150\n0,250,110\n0,0,1\n")
    camera = CameraMessages(Topics(), None, RecordingOptions(camera=tmp_path / "K.csv"))
    assert camera.frame(IMAGE).camera == Camera(320, 240, 250, 250, 150, 110)


def test_the_depth_scale_of_the_nodes_serves_a_bag_too(tmp_path):
    tenths_of_millimetres = np.full((240, 320), 25_000, np.uint16)
    messages = [
        each._replace(message=raw(tenths_of_millimetres, "16UC1", each.message.header))
        if each.topic == "depth"
        else each
        for each in messages_of([frame(0, depth=DEPTH)])
    ]
    parser = argparse.ArgumentParser()
    options.add_arguments(parser)
    reading = options.from_arguments(parser.parse_args([]), load_config([], ["topics.depth_scale:=10000"]))
    (first,) = frames_of(whole("mcap")(tmp_path / "bag", messages), reading)
    assert np.array_equal(first.load().depth, DEPTH)
