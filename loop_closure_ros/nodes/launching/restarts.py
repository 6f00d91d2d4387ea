"""Whether a node that has ended is started again. `live` and the launch files share this rule."""

import logging
import signal
import time

from loop_closure_ros.nodes.common.running import BAD_INPUT

HEALTHY_SECONDS = 60.0  # A node that has run for so long did not die of something that its next start meets at once.
MAX_EARLY_DEATHS = 5


class Restarts:
    def __init__(self, stage: str) -> None:
        self._stage = stage
        self._started = time.monotonic()
        self._early_deaths = 0

    def allow(self, status: int, log: logging.Logger) -> bool:
        if status == BAD_INPUT:  # The node has said what it refuses, and would refuse it again.
            return False
        now = time.monotonic()
        if now - self._started < HEALTHY_SECONDS:
            self._early_deaths += 1
        else:
            self._early_deaths = 0
        self._started = now

        death = f"the {self._stage} node ended with status {status}"
        if status < 0:
            death = f"the {self._stage} node was ended by signal {-status} ({signal.strsignal(-status)})"
        if self._early_deaths >= MAX_EARLY_DEATHS:
            log.error("%s; it has died early %d times in a row, and is given up", death, MAX_EARLY_DEATHS)
            return False
        log.warning("%s, and is started again", death)
        return True
