"""OpenTelemetry spans and metrics for runs, steps and undos. It needs the extra `otel`."""

from saga_result.otel._metrics import Metrics
from saga_result.otel._tracing import Tracing

__all__ = ["Metrics", "Tracing"]
