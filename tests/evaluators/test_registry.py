import pytest

from otel_evals import evaluators
from otel_evals.errors import Conflict, InvalidInput, NotFound
from otel_evals.evaluators import Evaluator, EvaluatorRegistry
from otel_evals.evaluators.registry import build
from tests.evaluators.running import item, score
from tests.harness import run_script


def test_every_exported_name_and_built_in_type_loads():
    assert all(getattr(evaluators, name) for name in evaluators.__all__)
    exported = {getattr(evaluators, name) for name in evaluators.__all__}
    for name in EvaluatorRegistry.names():
        target = EvaluatorRegistry.get(name)
        assert target not in exported or target.name == name


def test_a_class_registers_by_decorator_and_a_function_by_call():
    @EvaluatorRegistry.register("registered_class")
    class Longer(Evaluator):
        def __init__(self, than):
            self.than = than

        def score(self, output):
            return len(output) > self.than

    EvaluatorRegistry.register("registered_function", lambda output, times: len(output) * times)
    made = score(build({"type": "registered_class", "than": 1, "score_name": "long"}), item("ab"))
    assert (made.name, made.value) == ("long", 1)
    made = score(build({"type": "registered_function", "times": 3}), item("ab"))
    assert (made.name, made.value) == ("registered_function", 6)
    assert made.evaluator_options == '{"times": 3}'


def test_a_name_cannot_be_taken_over():
    with pytest.raises(Conflict):
        EvaluatorRegistry.register("exact_match", len)


@pytest.mark.parametrize("path", ["beside_config:polite", "beside_config.py:polite"])
def test_an_import_path_is_found_in_the_given_folder(tmp_path, monkeypatch, path):
    monkeypatch.syspath_prepend(tmp_path / "restores-the-path")
    (tmp_path / "beside_config.py").write_text("def polite(output): return 'please' in output")
    made = score(build({"type": path, "score_name_prefix": "is"}, tmp_path), item("please"))
    assert (made.name, made.passed) == ("is_polite", True)


def test_an_installed_package_adds_a_name_and_code_evaluators_stay_light(tmp_path):
    (tmp_path / "plugin.py").write_text("def shouts(output): return output.isupper()")
    (info := tmp_path / "plugin-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[otel_evals.evaluators]\nloud = plugin:shouts\n")
    source = """
        import sys
        from otel_evals.evaluators import Runner, Sample
        [made] = Runner(["loud", "valid_json"]).run([Sample.of_item({}, "HI")])
        heavy = {"pydantic", "httpx", "jinja2", "jsonschema", "numpy"} & sys.modules.keys()
        print([(s.name, s.value) for s in made], heavy)
    """
    assert run_script(source, tmp_path).stdout == "[('loud', 1.0), ('valid_json', 0.0)] set()\n"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"type": "regex_serch"}, "Did you mean 'regex_search'"),
        ({"type": "regex_search", "patern": "x"}, "Did you mean 'pattern'"),
        ({"type": "regex_search", "pattern": "x", "ignorecase": True}, "'ignore_case'"),
        ({"type": "regex_search", "pattern": "("}, "no regular expression"),
        ({"type": "regex_search", "pattern": 42}, "in quotes"),
        ({"type": "exact_match", "ignore_case": "false"}, "true or false"),
        ({"type": "fuzzy_match", "threshold": 80}, "from 0 to 1"),
        ({"type": "length", "min_length": 5, "max_length": 2}, "nothing could pass"),
        ({"type": "latency_budget"}, "max_ms"),
        ({"type": "contains", "value": ""}, "empty text"),
        ({"type": "json_schema", "schema": {"type": "text"}}, "Bad schema"),
        ({"type": "coherence"}, "needs a model"),
        ({"type": "coherence", "model": "gpt-4o"}, "provider/name"),
        ({"type": "coherence", "model": "opnai/gpt-4o"}, "Did you mean 'openai'"),
        ({"type": "coherence", "model": "openai/m", "timeout": 3}, "Did you mean 'timeout_s'"),
        ({"type": "coherence", "model": "anthropic/m", "temperature": 0}, "reject a temperature"),
        ({"type": "no_such_module:x"}, "Cannot import"),
        ({"type": "json:lods"}, "Did you mean 'loads'"),
        ({"pattern": "x"}, "needs a `type`"),
    ],
)
def test_a_bad_spec_says_what_to_change(spec, message):
    with pytest.raises((InvalidInput, NotFound), match=message):
        build(spec)
