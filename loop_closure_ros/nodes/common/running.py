"""Runs one node as a process: it outlives a bad message, and ends promptly on Ctrl-C or SIGTERM."""

import gc
import logging
import os
import signal
import sys
import threading
import traceback
from importlib import import_module
from typing import NoReturn

from loop_closure_ros.errors import LoopClosureError

NODE_CLASSES = {
    "camera": "CameraNode",
    "place": "PlaceNode",
    "verification": "VerificationNode",
    "pose_graph": "PoseGraphNode",
}
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
GRACE_SECONDS = 1.0  # For the callback in progress. The map is safe at any moment, so a long one is cut short.
BAD_INPUT = 2

log = logging.getLogger(__package__)  # Not __name__, which may be __main__.


def run_node(stage: str) -> NoReturn:
    """The node gets a thread of its own, so that this one is always free to take a signal."""
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Or its idle threads spin through start-up.
    thread = _NodeThread(stage)
    thread.start()
    signal.sigwait(STOP_SIGNALS)
    thread.stop()
    thread.join(GRACE_SECONDS)
    os._exit(0)


class _NodeThread(threading.Thread):
    """Ends the process when the node ends."""

    def __init__(self, stage: str) -> None:
        super().__init__(daemon=True)
        self._stage = stage
        self._stopping = False
        self._wake = lambda: None

    def stop(self) -> None:
        self._stopping = True
        self._wake()

    def run(self) -> NoReturn:
        status = 0
        try:
            self._spin()
        except (LoopClosureError, OSError) as error:
            print(f"{self._stage}_node: error: {error}", file=sys.stderr, flush=True)
            status = BAD_INPUT
        except SystemExit:
            pass
        except Exception:
            traceback.print_exc()
            status = 1
        os._exit(status)

    def _spin(self) -> None:
        # Imported late, so that the threads which libraries start block the signals too.
        from loop_closure_ros.nodes.common.context import make_executor, ros_context

        module = import_module(f"loop_closure_ros.nodes.{self._stage}.node")
        with ros_context(sys.argv, whole_graph=self._stage == "camera"):
            node = getattr(module, NODE_CLASSES[self._stage])()
            executor = make_executor(node)
            self._wake = executor.wake
            gc.freeze()  # What start-up made lives on, and a sweep over it takes as long as several keyframes.
            while not self._stopping:
                try:
                    executor.spin_once()
                except LoopClosureError as error:
                    node.counts["refused messages"] += 1
                    log.warning("%s", error)
                except Exception as error:
                    node.counts["failed callbacks"] += 1
                    log.exception("a message could not be handled: %r", error)
            node.close()


if __name__ == "__main__":
    run_node(sys.argv[1])
