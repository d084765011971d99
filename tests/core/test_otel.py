"""`saga_result.otel`, against the OpenTelemetry SDK."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from returns.result import Failure

from saga_result import RollbackError, fail, parallel, plain_step, saga, with_compensation
from saga_result.otel import Tracing
from tests.core.world import AGAIN, chain


@pytest.fixture
def exporter():
    return InMemorySpanExporter()


@pytest.fixture
def provider(exporter):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider


@saga
def order(*sagas):
    yield from chain(*sagas)


@pytest.mark.parametrize("parallel_undo", [False, True])
def test_a_span_opened_in_a_step_is_its_child(go, world, provider, exporter, caplog, parallel_undo):
    tracer = provider.get_tracer("test")

    def blocking(name):
        tracer.start_span(f"in {name}").end()

    async def awaiting(name):
        blocking(name)

    def do(name):
        return plain_step(awaiting if world.is_async else blocking, name=name)(name)

    a, b, c = (with_compensation(do(name), lambda _, name=name: do(name.upper())) for name in "abc")
    with tracer.start_as_current_span("request") as request:
        go(order(a, parallel(b, parallel(c)), fail("no")), observers=[Tracing(provider)], parallel_undo=parallel_undo)
        assert trace.get_current_span() is request
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    expected = {"saga order": "request"}
    for name in "abcABC":
        span = f"undo {name}" if name.isupper() else name
        expected |= {span: "saga order", f"in {name}": span}
    assert {span.name: names[span.parent.span_id] for span in spans if span.parent} == expected
    assert caplog.records == []


def test_g17_spans_hold_names_keys_and_error_types_only(go, world, provider, exporter):
    retried = world.undone(world.do("a", ConnectionError("secret"), retry=AGAIN), "a", OSError("secret"))
    with pytest.raises(RollbackError):
        go(order(retried, world.do("b", Failure("secret"))), observers=[Tracing(provider)], label="o-7")
    a, b, undo, root = spans = exporter.get_finished_spans()
    assert [span.status.is_ok for span in spans] == [True, True, False, False]
    assert [event.attributes["error.type"] for event in a.events] == ["ConnectionError"]
    assert a.attributes["saga.key"] == undo.attributes["saga.action_key"] == world.infos[0].key
    assert (b.attributes["saga.state"], undo.attributes["error.type"]) == ("rejected", "OSError")
    assert (root.attributes["saga.label"], root.attributes["saga.pending"]) == ("o-7", 1)
    assert not any("secret" in span.to_json() for span in spans)


def test_a_step_that_raised_and_then_refused_is_marked_in_doubt(go, world, provider, exporter):
    go(world.do("a", ConnectionError(), Failure("exists"), retry=AGAIN), observers=[Tracing(provider)])
    assert exporter.get_finished_spans()[-1].attributes["saga.in_doubt"] == ("a",)


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_g17_a_tracer_that_raises_changes_nothing(go, world, provider, hook):
    provider.add_span_processor(type("Broken", (SpanProcessor,), {hook: lambda *_, **__: 1 / 0})())
    assert go(order(world.undoable("a"), world.refuse()), observers=[Tracing(provider)]) == Failure("no")
    assert world.log == ["a", "no", "undo a"]
    assert trace.get_current_span() is trace.INVALID_SPAN
