"""`Tracing` beside spans made by hand, on the OpenTelemetry SDK with nothing exported."""

from contextlib import ExitStack

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from returns.result import Failure

from benchmarks import ours, work
from benchmarks.harness import Contestant, Figures, side_by_side
from saga_result import run
from saga_result.otel import Tracing


class _Counter(SpanProcessor):
    ended = 0

    def on_end(self, span: ReadableSpan) -> None:
        self.ended += 1


def measure(numbers: work.Numbers) -> Figures:
    provider, spans = TracerProvider(shutdown_on_exit=False), _Counter()
    provider.add_span_processor(spans)
    observers, tracer = [Tracing(provider)], provider.get_tracer("by hand")

    def traced() -> object:
        return run(ours.body(numbers, *ours.DEF), observers=observers)

    def by_hand() -> object:
        with tracer.start_as_current_span("work"), ExitStack() as stack:
            for number in numbers:
                with tracer.start_as_current_span("act", attributes={"step": number}):
                    result = work.act(number)
                if type(result) is Failure:
                    return result
                stack.callback(undo_in_span, result.unwrap())
            stack.pop_all()
        return result

    def undo_in_span(number: int) -> None:
        with tracer.start_as_current_span("undo", attributes={"step": number}):
            work.undo(number)

    def reset() -> None:
        work.effects.clear()
        spans.ended = 0

    def verify(who: Contestant) -> None:
        work.check_sequence(numbers, who)
        work.require(spans.ended == 1 + len(work.effects) + numbers.count(work.REFUSES), who)

    return side_by_side(traced, by_hand, verify=verify, reset=reset)
