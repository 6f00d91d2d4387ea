"""A process that ends with its parent: `python -m loop_closure_ros.nodes.launching.child MODULE ARGUMENT...`.

Its standard input is a pipe from the parent, which closes however the parent ends.
"""

import os
import runpy
import signal
import sys
import threading


def child_command(module: str, *arguments: str) -> list[str]:
    """Like `python -m module`. Start it with `stdin=subprocess.PIPE`."""
    return [sys.executable, "-m", __name__, module, *arguments]


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
