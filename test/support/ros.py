"""A test's own node, which starts the real ones and talks to them as a user would."""

import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec

import pytest
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter, parameter_value_to_python

from loop_closure_ros.geometry.poses import from_row
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.common.context import make_executor, ros_context
from loop_closure_ros.nodes.launching.live_process import LiveProcess
from loop_closure_ros.nodes.launching.player import Pace, Player, messages_of
from loop_closure_ros.nodes.launching.processes import STAGES
from loop_closure_ros.parameters.live import TopicParameters
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.simulation.recording import Scenario, simulate
from loop_closure_ros.simulation.routes import laps
from support.cameras import CAMERAS

PATIENCE = 300  # A first start compiles code, perhaps on a busy machine.
COMMAND = [sys.executable, "-m", "loop_closure_ros"]
LAP = 40
EVERY_FRAME = ("keyframes.keep_all:=true", "search.skip_recent:=10")
HAS_FILTERS = find_spec("message_filters") is not None
needs_filters = pytest.mark.skipif(not HAS_FILTERS, reason="message_filters comes only with a ROS distribution")


@cache
def drive(count=1.3, start=0.0, seed=0, **options):
    """Laps of the hall in small images."""
    return simulate(Scenario(route=laps(count, LAP, start=start), camera=CAMERAS["pinhole"], **options), seed)


def frames(simulation, first, last=None):
    """The events of some of its frames, with the static transforms."""
    stamps = simulation.stamps[first:last]
    return [event for event in simulation.events() if event.stamp in stamps or hasattr(event, "static")]


def transform_of(message):
    t, q = message.transforms[0].transform.translation, message.transforms[0].transform.rotation
    return from_row([t.x, t.y, t.z, q.x, q.y, q.z, q.w])


class Bench(ExitStack):
    def __enter__(self):
        self.enter_context(ros_context())
        self.node = Node("bench")
        self.callback(self.node.destroy_node)
        self.executor = make_executor(self.node)
        self.player = Player(self.node, self.executor, TopicParameters(), Pace())
        self.reports = self.listen(channels.DIAGNOSTICS)
        return self

    def start(self, *overrides, stages=STAGES, options=()):
        return self.enter_context(LiveProcess(load_config([], overrides), [*options, "--nodes", *stages]))

    def command(self, *arguments, prefix=()):
        process = subprocess.Popen([*prefix, *COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True)
        self.callback(process.communicate)
        self.callback(process.kill)
        return process

    def start_all(self, *overrides):
        live = self.start(*overrides)
        self.wait(lambda: all(map(self.status, STAGES)))
        return live

    def listen(self, channel, namespace=""):
        heard = []
        channel.subscribe(self.node, heard.append, namespace, depth=1000)
        return heard

    def play(self, events):
        self.player.play(messages_of(events))

    def play_through(self, simulation, first=0, last=None):
        """Returns the place node's diagnostics, once the last keyframe is judged."""
        self.play(frames(simulation, first, last))
        self.player.spin(0.3)  # Reports from before the last frame may still be queued.
        self.reports.clear()
        return self.wait_for_status("place", "waiting", 0)

    def wait(self, condition):
        assert self.player.spin(PATIENCE, condition), "timed out"
        return condition()

    def request(self, service, name, **fields):
        client = self.node.create_client(service, name)
        self.wait(client.service_is_ready)
        return client.call_async(service.Request(**fields))

    def call(self, service, name, **fields):
        return self.wait(self.request(service, name, **fields).result)

    def set(self, node, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, f"{node}/set_parameters", parameters=parameters).results[0]

    def get(self, node, name):
        return parameter_value_to_python(self.call(GetParameters, f"{node}/get_parameters", names=[name]).values[0])

    def status(self, stage):
        """The latest diagnostics of a node: its values, and its `message`."""
        for report in reversed(self.reports):
            if (status := report.status[0]).name.endswith(f"/{stage}_node"):
                return {"message": status.message, **{each.key: each.value for each in status.values}}
        return {}

    def wait_for_status(self, stage, key, text):
        """For `message`, `text` may be a part of it."""

        def agrees(value):
            return text in value if key == "message" else value == str(text)

        assert self.player.spin(PATIENCE, lambda: agrees(self.status(stage).get(key, ""))), self.status(stage)
        return self.status(stage)
