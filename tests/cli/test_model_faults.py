"""Retries, fatal errors and proxies. `synth --model` asks a model without starting PyTorch."""

import random
import socket
import ssl
import subprocess

import pytest
from model_server import KEY, KEYS, PROVIDERS, Fault, ModelServer, Reply, call

# So many useless proposals that synth gives up: exit status 1 means that a reply got through.
USELESS = [call("propose_task")] * 50


@pytest.fixture
def ask(hawkeye):
    hawkeye.env |= KEYS
    return lambda *flags: hawkeye("synth", "--count", 1, "--out", "out", "--arch", "cpu", *flags)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_passing_faults_repeat_the_same_request(ask, provider):
    chance = random.Random(provider)
    partial = Reply("half a reply " * 9, piece=5)
    faults = [Fault(status) for status in (408, 409, 429, 500, 502, 503, 529)]
    faults += [Fault(529, during=partial, how=how) for how in ("error", "cut", "stall")]
    chance.shuffle(faults)
    script = [step for fault in faults for step in (fault, USELESS[:4])]
    with ModelServer(script, chunk_bytes=chance.randint(1, 40)) as server:
        result = ask(*server.flags(provider), "--idle-timeout", 1, "--json")
    assert result.code == 1, result.stderr
    assert len(server.requests) == len(script)
    for failed, repeated in zip(server.requests[::2], server.requests[1::2], strict=True):
        assert failed.raw == repeated.raw
    assert "half a reply" not in server.requests[-1].text
    assert result.json["tokens"] > 110 * len(faults)


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (Fault(401, f"Their words, {KEY}"), 3),
        (Fault(429, "Their words", "insufficient_quota"), 3),
        (Fault(429, "Their words", headers={"Retry-After": "86400"}), 3),
        (Fault(404, "Their words on the model"), 2),
        (Fault(400, "Their words"), 2),
    ],
    ids=["key", "quota", "day", "model", "rejected"],
)
def test_lasting_faults_stop_at_once(ask, hawkeye, provider, fault, status):
    hawkeye.env["HAWKEYE_API_KEY"] = KEY
    with ModelServer([fault]) as server:
        result = ask(*server.flags(provider))
    assert (result.code, server.count) == (status, 1)
    assert "Their words" in result.stderr and KEY not in result.stderr


@pytest.mark.parametrize(
    ("fault", "status", "posts"),
    [
        (Fault(401), 3, 0),
        (Fault(404, "The model 'test' does not exist"), 2, 0),
        (Fault(404, "File Not Found"), 1, 1),
        (Fault(403, "Missing scopes: api.model.read"), 1, 1),
    ],
)
def test_the_check_stops_only_on_a_plain_no(ask, fault, status, posts):
    with ModelServer([USELESS]) as server:
        server.check_fault = fault
        assert (ask(*server.flags("openai")).code, server.count) == (status, posts)


def test_retry_after_is_waited_for_and_retries_end(ask):
    with ModelServer(lambda _: Fault(503, headers={"Retry-After": "0.4"})) as server:
        result = ask(*server.flags(), "--retry-time", 1.1)
    assert result.code == 3 and "scripted fault" in result.stderr
    assert server.requests[1].arrived - server.requests[0].arrived >= 0.4


def test_an_option_that_the_server_lacks_is_left_out(ask):
    with ModelServer([Fault(422, "stream_options: not permitted"), USELESS]) as server:
        assert ask(*server.flags()).code == 1
    assert ["stream_options" in request.body for request in server.requests] == [True, False]
    assert "authorization" not in server.requests[0].headers


def test_a_closed_port_and_an_absent_key_are_named(ask, hawkeye):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        result = ask("--model", "openai/test", "--base-url", url)
        assert result.code == 3 and url in result.stderr
        del hawkeye.env["OPENAI_API_KEY"]
        result = ask("--model", "openai/test", "--base-url", url)
        assert result.code == 3 and "OPENAI_API_KEY" in result.stderr


def test_a_redirect_does_not_carry_the_key_away(ask):
    with ModelServer() as elsewhere:
        moved = Fault(307, headers={"Location": elsewhere.url + "/v1/messages"})
        with ModelServer([moved]) as server:
            assert ask(*server.flags("anthropic")).code == 2
    assert elsewhere.count == 0


def test_a_proxy_is_used_except_for_loopback(ask, hawkeye):
    hawkeye.env["no_proxy"] = ""
    hawkeye.env["NO_PROXY"] = ""
    with ModelServer([Fault(400, "the proxy")]) as proxy, ModelServer([USELESS]) as server:
        hawkeye.env["http_proxy"] = proxy.url
        # The same server, in a spelling that hawkeye does not take for loopback.
        far = server.url.replace("127.0.0.1", "[::ffff:127.0.0.1]")
        assert "the proxy" in ask("--model", "local/test", "--base-url", far).stderr
        assert ask(*server.flags()).code == 1
    assert (proxy.count, server.count) == (1, 1)


def test_a_certificate_must_be_trusted(ask, hawkeye, tmp_path):
    pem = tmp_path / "server.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    making = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-keyout",
        pem,
        "-out",
        pem,
    ]
    subprocess.run([*making, *subject], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server = ModelServer([USELESS])
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http", "https")
    with server:
        refused = ask(*server.flags("openai"))
        assert (refused.code, server.count) == (3, 0) and "SSL_CERT_FILE" in refused.stderr
        hawkeye.env["CURL_CA_BUNDLE"] = str(pem)
        assert ask(*server.flags("openai")).code == 1
