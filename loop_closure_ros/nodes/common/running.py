"""Runs one node as a process: it outlives a bad message, and ends promptly on Ctrl-C or SIGTERM."""

import gc
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

from loop_closure_ros.errors import LoopClosureError

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
GRACE_SECONDS = 1.0  # For the callback in progress. The map is safe at any moment, so a long one is cut short.
BAD_INPUT = 2

log = logging.getLogger(__name__)


def run_node(stage: str, arguments: Sequence[str] = sys.argv) -> NoReturn:
    """The node gets a thread of its own, so that this one is always free to take a signal."""
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Or its idle threads spin through start-up.
    stopping = threading.Event()
    wakers: list[Callable[[], None]] = []
    worker = threading.Thread(target=_work, args=(f"{stage}_node", arguments, stopping, wakers), daemon=True)
    worker.start()
    signal.sigwait(STOP_SIGNALS)
    stopping.set()
    for wake in wakers:
        wake()
    worker.join(GRACE_SECONDS)
    os._exit(0)


def _work(name: str, arguments: Sequence[str], stopping: threading.Event, wakers: list[Callable[[], None]]) -> NoReturn:
    status = 0
    try:
        _spin(name, arguments, stopping, wakers)
    except (LoopClosureError, OSError) as error:
        print(f"{name}: error: {error}", file=sys.stderr, flush=True)
        status = BAD_INPUT
    except SystemExit:
        pass
    except Exception:
        traceback.print_exc()
        status = 1
    os._exit(status)


def _spin(name: str, arguments: Sequence[str], stopping: threading.Event, wakers: list[Callable[[], None]]) -> None:
    gc.disable()  # What start-up makes lives on, and a sweep over it takes as long as several keyframes.
    from loop_closure_ros.nodes.common.context import make_executor, ros_context

    with ros_context(arguments):
        node = getattr(
            import_module(f"loop_closure_ros.nodes.{name.removesuffix('_node')}.node"), name.title().replace("_", "")
        )()
        executor = make_executor(node)
        wakers.append(executor.wake)
        gc.freeze()
        gc.enable()
        while not stopping.is_set():
            try:
                executor.spin_once()
            except LoopClosureError as error:
                node.counts["refused messages"] += 1
                log.warning("%s", error)
            except Exception as error:
                node.counts["failed callbacks"] += 1
                log.exception("a message could not be handled: %r", error)
        node.close()
