import socket
import ssl
from urllib.parse import urlsplit

import grpc
import httpx
import psutil
import pytest
import trustme

from tests.harness import CLI, Collector, eventually, run

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
PROTOBUF = {"content-type": "application/x-protobuf"}
ACTIONS = {
    "ingest": lambda http: http.post("/v1/traces", content=b"", headers=PROTOBUF),
    "logs": lambda http: http.post("/v1/logs", content=b"", headers=PROTOBUF),
    "guard": lambda http: http.post("/v1/guard", content=b"", headers=PROTOBUF),
    "sql": lambda http: http.post("/api/sql", json={"sql": "SELECT 1"}),
    "metrics": lambda http: http.get("/metrics"),
    "pages": lambda http: http.get("/traces"),
    "backup": lambda http: http.get("/api/backup"),
    "erase": lambda http: http.post("/api/erase", json={}),
    "health": lambda http: http.get("/readyz"),
}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    with Collector(
        folder,
        args=["--tls-cert", "cert.pem", "--tls-key", "key.pem"],
        token="full-1",
        OTEL_EVALS_READ_TOKEN="read-1",
        OTEL_EVALS_INGEST_TOKEN="ingest-1, ingest-2",
    ) as running:
        yield running


@pytest.mark.parametrize(
    ("token", "allowed"),
    [
        (None, {"health"}),
        ("wrong", {"health"}),
        ("ingest-1", {"health", "ingest", "logs", "guard"}),
        ("ingest-2", {"health", "ingest", "logs", "guard"}),
        ("read-1", {"health", "sql", "metrics", "pages"}),
        ("full-1", set(ACTIONS)),
    ],
)
def test_a_token_opens_only_its_own_doors(secured, token, allowed):
    with httpx.Client(
        base_url=secured.url,
        headers={"authorization": f"Bearer {token}"} if token else {},
        verify=ssl.create_default_context(cafile=secured.folder / "ca.pem"),
        trust_env=False,
    ) as http:
        statuses = {name: action(http).status_code for name, action in ACTIONS.items()}
    assert {name for name, status in statuses.items() if status in (200, 400)} == allowed


@pytest.mark.parametrize(
    ("token", "code"),
    [("wrong", "UNAUTHENTICATED"), ("read-1", "PERMISSION_DENIED"), ("ingest-1", "OK")],
)
def test_grpc_has_tls_and_tokens(secured, token, code):
    trust = grpc.ssl_channel_credentials((secured.folder / "ca.pem").read_bytes())
    with grpc.secure_channel(secured.grpc, trust) as channel:
        call = channel.unary_unary(EXPORT).future(
            b"", metadata=[("authorization", f"Bearer {token}")]
        )
        assert call.code().name == code


def test_the_library_traces_over_tls_and_checks_the_certificate(secured):
    source = """
        import otel_evals as oe
        oe.init()
        oe.observe(lambda: "over TLS")()
        print(oe.sql("SELECT output FROM spans").rows)
        """
    trusting = secured.script(source, OTEL_EVALS_CA_FILE=secured.folder / "ca.pem")
    assert trusting.stdout == "[('over TLS',)]\n"
    assert "CERTIFICATE_VERIFY_FAILED" in secured.cli("sql", "SELECT 1", check=False).stderr
    assert "full-1" not in secured.log


def test_listening_beyond_loopback_needs_a_token(tmp_path):
    done = run([CLI, "serve", "--host", "0.0.0.0"], tmp_path, check=False)
    assert done.returncode != 0
    assert "Set OTEL_EVALS_TOKEN" in done.stderr


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "elsewhere.example"},
        {"origin": "http://elsewhere.example"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_another_sites_page_is_refused(collector, headers):
    assert (
        collector.http.post("/api/sql", json={"sql": "SELECT 1"}, headers=headers).status_code
        == 403
    )


def test_slow_and_vanishing_clients_leak_nothing(start_collector):
    collector = start_collector()
    process, url = psutil.Process(collector.process.pid), urlsplit(collector.url)
    head = (
        b"POST /v1/traces HTTP/1.1\r\nhost: 127.0.0.1\r\n"
        b"content-type: application/x-protobuf\r\ncontent-length: 60000000\r\n\r\n"
    )
    clients = []
    for sent in (b"", head[:30], head + b"\n" * 1000) * 20:
        clients.append(socket.create_connection((url.hostname, url.port)))
        clients[-1].sendall(sent)
    for vanishing in clients[:30]:
        vanishing.close()

    def connected():
        return [c for c in process.net_connections() if c.status != psutil.CONN_LISTEN]

    eventually(lambda: len(connected()) >= 20)
    clients[-1].recv(1000)  # its refusal, after which it sends a little more
    clients[-1].sendall(b"\n")
    eventually(lambda: not connected(), every_s=0.5)
    for silent in clients[30:]:
        silent.close()
    assert ACTIONS["ingest"](collector.http).status_code == 200
    assert '"error"' not in collector.log
