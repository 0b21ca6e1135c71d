import otel_evals as oe
from tests.harness import run_script


def test_the_public_names():
    assert sorted(oe.__all__) == [
        *("Application", "Dataset", "Evaluator", "Experiment", "NewDatasetItem"),
        *("OtelEvalsError", "Project", "Score", "StreamStopped"),
        *("aevaluate", "annotate", "compare", "current_trace_id", "evaluate", "flush", "init"),
        *("observe", "score", "span", "sql", "wait_for_scores"),
    ]
    assert all(callable(getattr(oe, name)) for name in oe.__all__)


def test_an_app_that_only_traces_loads_nothing_heavy(collector):
    loaded = collector.script(
        """
        import sys
        import otel_evals as oe
        oe.init()
        list(oe.observe(lambda: iter("abc"))())
        oe.flush()
        print(*sys.modules)
        """
    ).stdout.split()
    heavy = {"duckdb", "pyarrow", "numpy", "pandas", "pydantic", "grpc", "otel_evals_collector"}
    assert not heavy & set(loaded)


def test_help_loads_nothing_heavy(tmp_path):
    loaded = run_script("import sys, otel_evals.cli.main; print(*sys.modules)", tmp_path)
    assert not {"pyarrow", "pydantic", "httpx", "opentelemetry"} & set(loaded.stdout.split())
