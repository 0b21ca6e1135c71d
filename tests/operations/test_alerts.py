import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.harness import eventually
from tests.operations.traffic import send, trace_id, traces


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if server.status == 200:
                server.calls.append(body | {"key": self.headers["x-key"]})
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_an_alert_calls_once_when_it_starts_and_once_when_it_ends(start_collector, webhook):
    collector = start_collector(
        f"""
        alerts:
          - name: rude
            sql: SELECT trace_id FROM traces WHERE input = 'rude'
            webhook: http://127.0.0.1:{webhook.server_port}/secret-path
            headers: {{x-key: "${{HOOK_KEY}}"}}
            every: 100ms
          - name: quiet
            sql: SELECT count(*) > 100 FROM traces
            webhook: http://127.0.0.1:{webhook.server_port}
            every: 100ms
        """,
        HOOK_KEY="k-1",
    )
    webhook.status = 500
    send(collector, traces([1], text="rude"))
    eventually(lambda: collector.metric("otel_evals_alert_failures_total"))
    webhook.status = 200
    eventually(lambda: webhook.calls)
    collector.stop()
    collector.start()
    eventually(lambda: collector.metric("otel_evals_alert_firing"))
    collector.cli("erase", "--trace", trace_id(1))
    eventually(lambda: len(webhook.calls) > 1)
    collector.stop()

    assert [
        (call["alert"], call["state"], call["rows"], call["key"]) for call in webhook.calls
    ] == [
        ("rude", "firing", [{"trace_id": trace_id(1)}], "k-1"),
        ("rude", "resolved", [], "k-1"),
    ]
    assert "secret-path" not in collector.log
