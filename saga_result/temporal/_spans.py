"""Carrying a step's span from the workflow to the worker, so that a span which the step opens is its child."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

try:
    from opentelemetry import context, trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError:  # It comes with the extra `otel`.
    _PROPAGATOR = None
else:
    _PROPAGATOR = TraceContextTextMapPropagator()


def span_of(key: str) -> Mapping[str, str] | None:
    """None unless `otel.Tracing` has opened one for the step with this key."""
    if _PROPAGATOR is None or context.get_value("saga.key") != key:
        return None
    carrier: dict[str, str] = {}
    _PROPAGATOR.inject(carrier)
    return carrier or None


def inside(span: Mapping[str, str] | None) -> AbstractContextManager[object]:
    if _PROPAGATOR is None or span is None:
        return nullcontext()
    return trace.use_span(trace.get_current_span(_PROPAGATOR.extract(span)))
