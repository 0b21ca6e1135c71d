"""Starts, reloads, restarts and limits, each with a collector of its own."""

import psutil

import otel_evals as oe
from otel_evals.local import COLLECTOR_COMMAND
from otel_evals.streaming import EarlyStopReason as Reason
from tests.harness import Collector, eventually, free_port, run, run_script
from tests.streaming.samples import (
    CARD,
    PROSE,
    Client,
    guarded,
    read,
    recorded,
    scores_of,
    tracing_to,
    words,
)

NO_PII = "policies: [{name: no-pii, checks: [{type: pii}]}]\n"


def test_a_stream_outlives_a_killed_collector_and_is_stopped_by_its_absence(
    start_collector, monkeypatch
):
    collector = start_collector(NO_PII)
    plain = Client(collector)
    plain.export(plain.span(0, "Pay 4111 1111"))

    def model(ending):
        yield from words(PROSE + "4111 1111")
        collector.kill()
        if ending:
            collector.start()
        yield from words(" 1111 1111 is the number.")

    with tracing_to(collector.url):
        name, stream = guarded("no-pii", model(True))
        shown, stop = read(stream)
        assert (shown, stop.reason) == (PROSE, Reason.PII)
        [span_id] = recorded(name, "span_id")
        text = "SELECT string_agg(text, '' ORDER BY chunk_index) FROM chunks WHERE span_id = ?"
        assert oe.sql(text, [span_id]).rows[0][0].startswith(PROSE + CARD)
        assert scores_of(name, "label") == [("stopped",)]

        plain.http = collector.http
        plain.export(plain.span(1, " 1111 1111", final=True))
        assert collector.value("SELECT label FROM scores WHERE span_id = ?", [plain.span_id])

        monkeypatch.setenv("OTEL_EVALS_GUARD_WAIT_S", "0.2")
        shown, stop = read(guarded("no-pii", model(False))[1])
        assert (PROSE.startswith(shown), stop.reason) == (True, Reason.ERROR)
        collector.start()


def test_an_unreachable_collector_stops_a_stream_unless_it_may_fail_open(tmp_path):
    script = """
        import otel_evals as oe

        def chat():
            yield from ["Hello", " there."]

        print("".join(oe.observe(guard="no-pii", fail_open=True)(chat)()))
        print("".join(oe.observe(guard="no-pii", stop_message="[stopped]")(chat)()))
    """
    done = run_script(script, tmp_path, OTEL_EVALS_URL=f"http://127.0.0.1:{free_port()}")
    assert done.stdout == "Hello there.\n[stopped]\n"
    assert "goes unchecked" in done.stderr


def test_the_local_collector_guards_with_the_folders_config(tmp_path):
    (tmp_path / "otel-evals.yaml").write_text(NO_PII)
    script = f"""
        import otel_evals as oe

        @oe.observe(guard="no-pii", stop_message="[withheld]")
        def chat():
            yield from {words(f"Use {CARD} today.")}

        print("".join(chat()))
    """
    assert run_script(script, tmp_path).stdout == "Use [withheld]\n"


def test_a_reload_reaches_new_streams_and_ends_the_old_process(start_collector):
    config = "policies: [{name: p, checks: [{type: 'mine:lacks', word: %s}]}]"
    files = {"mine.py": "def lacks(chunk, cumulative, word): return word not in cumulative"}
    collector = start_collector(config % "otter", files=files)
    [first] = psutil.Process(collector.process.pid).children()
    under_way = Client(collector, "p")
    under_way.send(0, "A ")
    collector.write_config(config % "heron")
    eventually(lambda: Client(collector, "p").send(0, "heron", True).json()["stop_reason"])
    assert under_way.send(1, "heron", True).json()["released"] == 7
    eventually(lambda: not first.is_running())
    collector.write_config("policies: [{name: p, checks: [{type: pie}]}]")
    eventually(lambda: "Keeping the last good config" in collector.log)
    assert Client(collector, "p").send(0, "heron", True).json()["stop_reason"]


def test_open_streams_are_bounded_and_silent_ones_expire_with_their_tail_checked(start_collector):
    limits = "guard: {max_open_streams: 2, max_stream_chars: 100, idle_timeout: %s}"
    collector = start_collector(NO_PII + limits % "1h")
    quiet, leaky, third, plain = (Client(collector, "no-pii") for _ in range(4))
    assert quiet.send(0, "Hello").status_code == leaky.send(0, CARD).status_code == 200
    plain.export(plain.span(0, CARD))
    assert third.send(0, "Hello").status_code == 503
    assert quiet.send(1, "x" * 96).status_code == 413
    assert collector.metric("otel_evals_guard_open_streams") == 2
    collector.write_config(NO_PII + limits % "100ms")
    eventually(lambda: collector.metric("otel_evals_guard_open_streams") == 0)
    assert quiet.send(1, " there").status_code == 409
    assert third.send(0, "Hello", True).status_code == 200
    found = "SELECT span_id FROM streams WHERE would_have_stopped"
    eventually(lambda: {row[0] for row in collector.sql(found)} == {leaky.span_id, plain.span_id})


FAULTY = """
policies:
  - name: a
    checks:
      - {type: pii, kinds: [shoe_size]}
      - {type: keywords, keyword: [x]}
      - {type: toxicty}
      - {type: "missing:check"}
      - {type: pattern, pattern: "("}
      - {type: pii}
      - {type: exact_match}
    conditions: [{eval_name: keyword, threshold: 1, comparison: above}]
    custom_checks: ["json:nothing"]
  - {name: a}
  - {name: b, max_token: 3}
  - {name: c, checks: [{type: "exits:check"}]}
"""


def test_a_bad_policy_stops_the_start_with_every_fault_and_its_line(tmp_path):
    collector = Collector(tmp_path, FAULTY, files={"exits.py": "import os; os._exit(3)"})
    ports = ["--http-port", "0", "--grpc-port", "0"]
    done = run([*COLLECTOR_COMMAND, *ports], collector.folder, check=False)
    assert done.returncode != 0
    faults = [line.strip() for line in done.stderr.splitlines() if line.startswith("  line")]
    expected = [
        (5, "shoe_size"),
        (6, "Did you mean 'keywords'?"),
        (7, "Did you mean 'toxicity'?"),
        (8, "Cannot import missing"),
        (9, "is not valid"),
        (10, "also named 'pii'"),
        (11, "more than a stream has"),
        (12, "no check named 'keyword'"),
        (13, "json has no 'nothing'"),
        (14, "needs a check or a limit"),
        (14, "also named 'a'"),
        (15, "max_tokens"),
        (16, "ended its process"),
    ]
    assert len(faults) == len(expected), done.stderr
    for fault, (line, said) in zip(faults, expected, strict=True):
        assert fault.startswith(f"line {line},") and said in fault


def test_masking_covers_guarded_chunks_and_what_a_check_raises(start_collector):
    config = "masking: [{type: pii}]\npolicies: [{name: p, checks: [{type: 'mine:f', every: end}]}]"
    files = {"mine.py": "def f(chunk, cumulative): raise ValueError(cumulative)"}
    collector = start_collector(config, files=files)
    client = Client(collector, "p")
    client.send(0, "Pay 4111 1111")
    assert client.send(1, " 1111 1111 now", True).json()["stop_reason"] == "error"
    stored = collector.value("SELECT string_agg(text, '' ORDER BY chunk_index) FROM chunks")
    assert stored == f"Pay {'*' * len(CARD)} now"
    assert "raised ValueError: Pay [CREDIT_CARD] now" in collector.log
