"""What a node says about itself: on /diagnostics, and through the ROS logger."""

import logging
import re
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from statistics import fmean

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
        self._warnings: dict[str, tuple[float, logging.LogRecord]] = {}  # By kind, with the time of logging.
        self._latencies_ms: deque[float] = deque(maxlen=100)
        self._earlier_counts: deque[tuple[float, Counter[str]]] = deque(maxlen=RATE_WINDOW)
        self._earlier_counts.append((time.monotonic(), Counter()))

    def emit(self, record: logging.LogRecord) -> None:
        """rclpy ties a severity to each line that logs, so there are three."""
        text = self.format(record)
        logger = self._node.get_logger()
        if record.levelno < logging.WARNING:
            logger.info(text)
        elif self._add_warning(record):
            if record.levelno < logging.ERROR:
                logger.warning(text)
            else:
                logger.error(text)

    def took(self, since: float) -> None:
        """Note the latency of work that began at that `time.monotonic()`."""
        self._latencies_ms.append(1000 * (time.monotonic() - since))

    def publish(
        self, counts: Counter[str], rated: Sequence[str], state: Mapping[str, object], lasting_warnings: Sequence[str]
    ) -> None:
        self._drop_old_warnings()
        records = [record for _, record in self._warnings.values()]
        logged = [record.getMessage() for record in records]
        messages = dict.fromkeys([*lasting_warnings, *logged])
        if any(record.levelno >= logging.ERROR for record in records):
            level = DiagnosticStatus.ERROR
        elif messages:
            level = DiagnosticStatus.WARN
        else:
            level = DiagnosticStatus.OK
        figures = {**state, **self._rates(counts, rated), **self._latencies(), **counts}
        status = DiagnosticStatus(
            level=level,
            name=self._node.get_fully_qualified_name(),
            hardware_id="loop_closure_ros",
            message="; ".join(messages) or "OK",
            values=[KeyValue(key=key, value=str(value)) for key, value in figures.items()],
        )
        report = DiagnosticArray(status=[status])
        report.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(report)

    def _rates(self, counts: Counter[str], names: Sequence[str]) -> dict[str, str]:
        now = time.monotonic()
        then, before = self._earlier_counts[0]
        self._earlier_counts.append((now, counts.copy()))
        rates = {}
        for name in names:
            rate = (counts[name] - before[name]) / (now - then)
            rates[f"{name} per second"] = f"{rate:.1f}"
        return rates

    def _latencies(self) -> dict[str, str]:
        if not self._latencies_ms:
            return {}
        return {
            "mean latency (ms)": f"{fmean(self._latencies_ms):.1f}",
            "max latency (ms)": f"{max(self._latencies_ms):.1f}",
        }

    def _add_warning(self, record: logging.LogRecord) -> bool:
        """Say whether it is new. Warnings that differ only in their numbers count as one."""
        self._drop_old_warnings()
        kind = re.sub(r"[-+.\d]+", "", record.getMessage())
        if kind in self._warnings or len(self._warnings) >= MAX_WARNINGS:
            return False
        self._warnings[kind] = (time.monotonic(), record)
        return True

    def _drop_old_warnings(self) -> None:
        oldest = time.monotonic() - REPEAT_SECONDS
        self._warnings = {kind: entry for kind, entry in self._warnings.items() if entry[0] > oldest}
