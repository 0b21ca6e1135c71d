"""Living beside an app's own OpenTelemetry set-up."""

import random

import pytest
from opentelemetry import context, propagate, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otel_evals as oe

ONE_CALL = """
import otel_evals as oe
oe.init()

@oe.observe
def letters(text):
    yield from text

print(*letters("abc" * 100), oe.flush())
"""


@pytest.mark.parametrize(
    "order",
    [
        "provider(); oe.init(); tracer = trace.get_tracer('app')",
        "oe.init(); tracer = trace.get_tracer('app'); provider()",
    ],
)
def test_apps_global_provider_is_joined_whichever_comes_first(project, order):
    done = project.script(f"""
        import otel_evals as oe
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        seen = InMemorySpanExporter()

        def provider():
            made = TracerProvider()
            made.add_span_processor(SimpleSpanProcessor(seen))
            trace.set_tracer_provider(made)

        {order}
        tracer.start_span("startup").end()
        with tracer.start_as_current_span("request"), oe.span("observed"):
            tracer.start_span("query").end()
        print(*[span.name for span in seen.get_finished_spans()])
    """)
    assert (done.stdout, done.stderr) == ("startup query observed request\n", "")
    expected = {"startup": None, "request": None, "observed": "request", "query": "observed"}
    assert project.parents() == expected


def test_given_provider_is_joined_once_and_keeps_its_resource(project):
    seen = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(SimpleSpanProcessor(seen))
    project.init(tracer_provider=provider)
    project.init(tracer_provider=provider)
    with provider.get_tracer("app").start_as_current_span("request"):
        oe.annotate(session_id="s1")
        assert list(oe.observe(name="stream")(lambda: iter("ab"))()) == ["a", "b"]
    assert [span.name for span in seen.get_finished_spans()] == ["stream", "request"]
    assert project.rows("name, service") == [("request", "shop"), ("stream", "shop")]
    assert project.one("session_id", "traces") == "s1"
    assert project.one("token_count", "streams") == 2


def test_app_that_seeds_random_keeps_its_numbers_and_its_traces_apart(project):
    project.init(tracer_provider=TracerProvider())
    for _ in range(2):
        random.seed(1)
        assert oe.observe(random.random)() == random.Random(1).random()
    random.seed()
    assert project.one("count(distinct trace_id)") == 2


def test_other_instrumentations_long_conversation_keeps_its_attributes(traced):
    attributes = {f"message.{n}": n for n in range(300)}
    trace.get_tracer("app").start_span("chat", attributes=attributes).end()
    assert traced.one("len(json_keys(attributes))") == 300


def test_tracing_does_without_the_private_names_that_it_can_use(project):
    project.script(f"""
import multiprocessing
from unittest import mock
from opentelemetry import context, trace

with mock.patch.dict(vars(context)):
    del context._RUNTIME_CONTEXT, context._SUPPRESS_INSTRUMENTATION_KEY
    import otel_evals.tracing.relay
stock = vars(trace).pop("_set_tracer_provider")
trace.set_tracer_provider = lambda provider: stock(provider, True)
multiprocessing.current_process = lambda: mock.Mock(["daemon"], daemon=False)
{ONE_CALL}
trace.get_tracer("app").start_span("other").end()
""")
    assert project.rows("name") == [("letters",), ("other",)]


def test_trace_context_travels_in_and_out_by_headers(traced):
    trace_id, parent_id, sent = "1" * 32, "2" * 16, {}
    for flags in ("01", "00"):
        token = context.attach(
            propagate.extract({"traceparent": f"00-{trace_id}-{parent_id}-{flags}"})
        )
        with oe.span("handler") as span:
            propagate.inject(sent)
        context.detach(token)
        assert sent["traceparent"] == f"00-{trace_id}-{span.span_id}-{flags}"
    assert traced.one("trace_id, parent_span_id") == (trace_id, parent_id)


def test_further_exporters_get_every_span(project):
    done = project.script("""
        import otel_evals as oe
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        seen = InMemorySpanExporter()
        oe.init(exporters=[seen])
        for _ in range(3000):
            oe.observe(len)("abc")
        oe.flush()
        print(len(seen.get_finished_spans()))
    """)
    assert done.stdout == "3000\n"
    assert project.one("count(*)") == 3000


def test_otlp_variables_name_a_second_backend(project, locked):
    headers = {"OTEL_EXPORTER_OTLP_HEADERS": f"authorization=Bearer%20{locked.token}"}
    for protocol, endpoint in (("http/protobuf", locked.url), ("grpc", f"http://{locked.grpc}")):
        settings = {
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
        }
        project.script(ONE_CALL, **settings, **headers)
    assert locked.value("select count(*) from spans where name = 'letters'") == 2
    assert project.one("count(*)") == 2


def test_identity_compression_and_limits_come_from_the_standard_variables(project):
    project.script(
        ONE_CALL,
        OTEL_SERVICE_NAME="shop",
        OTEL_RESOURCE_ATTRIBUTES="deployment.environment.name=staging",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT=100,
    )
    columns = "service, json_valid(input), length(input) <= 100, length(output)"
    assert project.one(columns) == ("shop", True, True, 100)
    assert "staging" in str(project.rows("*"))


@pytest.mark.parametrize(
    "setting",
    [
        {"OTEL_SDK_DISABLED": "true"},
        {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"},
    ],
)
def test_standard_variables_turn_tracing_off(project, setting):
    done = project.script(ONE_CALL, **setting)
    assert (done.stdout[-9:], done.stderr) == ("b c True\n", "")
    assert project.rows("1") == project.rows("1", "chunks") == []


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_apps_failing_processor_does_not_fail_the_call(project, hook, caplog):
    provider = TracerProvider()
    project.init(tracer_provider=provider)
    failing = type("Failing", (SpanProcessor,), {hook: lambda *_, **__: 1 / 0})
    provider.add_span_processor(failing())
    assert oe.observe(len)("abc") == 3
    assert project.one("output") == "3"
    assert "ZeroDivisionError" in caplog.text
