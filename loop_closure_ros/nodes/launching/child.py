"""A node that `loop-closure live` starts: `python -m loop_closure_ros.nodes.launching.child STAGE --ros-args ...`.

Its standard input is a pipe from that command. The pipe closes however the command ends, and then the node ends too.
"""

import os
import signal
import sys
import threading

from loop_closure_ros.nodes.common.running import run_node


def stop_with_parent() -> None:
    sys.stdin.buffer.read()
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=stop_with_parent, daemon=True).start()
    run_node(sys.argv[1])
