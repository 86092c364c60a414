"""Findings on `/diagnostics`, and in the log when they change."""

import re
import time
from collections.abc import Callable, Sequence

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock
from rclpy.clock_type import ClockType
from rclpy.node import Node

from rail_bev_ros.nodes.findings import Finding, Level

CHECK_EVERY_S = 0.5
LOG_EVERY_S = 2.0


class Reporter:
    """Calls `check` on the steady clock, so that faults are reported while simulated time stands still."""

    def __init__(self, node: Node, check: Callable[[], None]) -> None:
        self._node = node
        node.create_timer(CHECK_EVERY_S, check, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._logged: dict[str, tuple[str, float]] = {}

    def publish(self, findings: Sequence[Finding]) -> None:
        report = DiagnosticArray(status=[self._status(finding) for finding in findings])
        report.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(report)

    def log(self, finding: Finding) -> None:
        """Log a finding whose words, numbers apart, are new."""
        words, now = re.sub(r"[-+\d.,]+", "", finding.message), time.monotonic()
        last, at = self._logged.get(finding.name, ("", -LOG_EVERY_S))
        if words == last or now - at < LOG_EVERY_S:
            return
        self._logged[finding.name] = (words, now)
        # rclpy allows one severity for each line of source.
        if finding.level == Level.OK:
            self._node.get_logger().info(finding.message)
        else:
            self._node.get_logger().warning(finding.message)

    def _status(self, finding: Finding) -> DiagnosticStatus:
        return DiagnosticStatus(
            level=bytes([finding.level]),
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: {finding.name}",
            message=finding.message,
            hardware_id=self._node.get_fully_qualified_name(),
            values=[
                KeyValue(key=key, value=f"{value:.3f}" if isinstance(value, float) else str(value))
                for key, value in finding.values.items()
                if value is not None
            ],
        )
