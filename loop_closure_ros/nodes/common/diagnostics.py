"""What a node says about itself: on /diagnostics, and through the ROS logger."""

import logging
import re
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from loop_closure_ros.nodes.common.channels import DIAGNOSTICS

REPEAT_SECONDS = 10.0  # A warning is logged once in this time, and stays on /diagnostics for as long.
MAX_WARNINGS = 20
RATE_WINDOW = 5  # Reports.


class Diagnostics(logging.Handler):
    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node = node
        self._publisher = DIAGNOSTICS.publisher(node)
        self._warnings: dict[str, tuple[float, logging.LogRecord]] = {}
        self._latencies: deque[float] = deque(maxlen=100)
        self._totals: deque[tuple[float, Counter[str]]] = deque([(time.monotonic(), Counter())], maxlen=RATE_WINDOW)

    def emit(self, record: logging.LogRecord) -> None:
        """rclpy ties a severity to each line that logs, so there are three."""
        text, logger = self.format(record), self._node.get_logger()
        if record.levelno < logging.WARNING:
            logger.info(text)
        elif self._is_news(record):
            if record.levelno < logging.ERROR:
                logger.warning(text)
            else:
                logger.error(text)

    def took(self, since: float) -> None:
        """Note the latency of work that began at that `time.monotonic()`."""
        self._latencies.append(1000 * (time.monotonic() - since))

    def publish(
        self, counts: Counter[str], rated: Sequence[str], state: Mapping[str, object], troubles: Sequence[str]
    ) -> None:
        """`troubles` are lasting ones, which may have been logged long ago."""
        now, (then, before) = time.monotonic(), self._totals[0]
        self._totals.append((now, counts.copy()))
        figures = {f"{name} per second": f"{(counts[name] - before[name]) / (now - then):.1f}" for name in rated}
        if self._latencies:
            figures["mean latency (ms)"] = f"{sum(self._latencies) / len(self._latencies):.1f}"
            figures["max latency (ms)"] = f"{max(self._latencies):.1f}"
        self._forget_old()
        records = [record for _, record in self._warnings.values()]
        messages = dict.fromkeys([*troubles, *(record.getMessage() for record in records)])
        failed = any(record.levelno >= logging.ERROR for record in records)
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if failed else DiagnosticStatus.WARN if messages else DiagnosticStatus.OK,
            name=self._node.get_fully_qualified_name(),
            hardware_id="loop_closure_ros",
            message="; ".join(messages) or "OK",
            values=[KeyValue(key=key, value=str(value)) for key, value in {**state, **figures, **counts}.items()],
        )
        report = DiagnosticArray(status=[status])
        report.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(report)

    def _is_news(self, record: logging.LogRecord) -> bool:
        """Warnings that differ only in their numbers count as one."""
        self._forget_old()
        kind = re.sub(r"[-+.\d]+", "", record.getMessage())
        if kind in self._warnings or len(self._warnings) >= MAX_WARNINGS:
            return False
        self._warnings[kind] = time.monotonic(), record
        return True

    def _forget_old(self) -> None:
        oldest = time.monotonic() - REPEAT_SECONDS
        self._warnings = {kind: entry for kind, entry in self._warnings.items() if entry[0] > oldest}
