"""What clouds and gateways need beside a key. `synth --model` asks without starting PyTorch."""

import pytest
from model_server import KEY, KEYS, PROVIDERS, Fault, ModelServer, Reply, call
from model_streams import signature

USELESS = [call("propose_task")] * 50  # synth gives up, with exit status 1.
SECRET = "header-secret-0123456789"


@pytest.fixture
def ask(hawkeye):
    hawkeye.env["HAWKEYE_LOG"] = "debug"
    return lambda *flags: hawkeye("synth", "--count", 1, "--out", "out", "--arch", "cpu", *flags)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_query_and_extra_headers_go_with_every_request(ask, hawkeye, provider):
    hawkeye.env |= KEYS
    hawkeye.env[f"HAWKEYE_{provider.upper()}_HEADERS"] = f"api-key: {SECRET}\nX-Team: a b\n"
    with ModelServer([Fault(500, f"Quoting {SECRET}"), USELESS]) as server:
        *flags, url = server.flags(provider)
        result = ask(*flags, url + "?api-version=preview")
    assert result.code == 1 and "Quoting" in result.stderr and SECRET not in result.stderr
    assert len(server.paths) == 3
    for path in server.paths:
        assert path.endswith("api-version=preview") and path.count("?") == 1
    headers = server.requests[1].headers
    assert (headers["api-key"], headers["x-team"]) == (SECRET, "a b")
    assert KEY not in str(headers)


def test_an_expired_token_is_fetched_again_and_never_shown(ask, hawkeye):
    command = "echo x >> runs; printf 'fresh-token-%02000d' $(wc -l < runs)"
    hawkeye.env["HAWKEYE_GEMINI_TOKEN_COMMAND"] = command

    def expired(request):
        return Fault(401, "Expired: " + request.headers["authorization"])

    with ModelServer([expired, USELESS[:1], expired, expired]) as server:
        result = ask(*server.flags("gemini"))
    sent = [request.headers["authorization"] for request in server.requests]
    assert sent == [f"Bearer fresh-token-{number:02000}" for number in (1, 2, 2, 3)]
    assert "x-goog-api-key" not in server.requests[0].headers
    assert result.code == 3 and "HAWKEYE_GEMINI_TOKEN_COMMAND" in result.stderr
    assert "Expired" in result.stderr and "fresh-token" not in result.stderr


@pytest.mark.parametrize("command", [f"echo {SECRET}; false", f"echo Token: {SECRET}", "true"])
def test_a_token_command_that_fails_is_named(ask, hawkeye, command):
    hawkeye.env["HAWKEYE_OPENAI_TOKEN_COMMAND"] = command
    with ModelServer() as server:
        result = ask(*server.flags("openai"))
    assert (result.code, server.paths) == (3, [])
    assert "HAWKEYE_OPENAI_TOKEN_COMMAND" in result.stderr and SECRET not in result.stderr


@pytest.mark.parametrize(
    ("model", "publisher", "route"),
    [
        ("gemini/test", "google", "test:streamGenerateContent?alt=sse"),
        ("anthropic/test@1", "anthropic", "test@1:streamRawPredict"),
    ],
)
def test_vertex_has_routes_of_its_own(ask, hawkeye, model, publisher, route):
    hawkeye.env |= KEYS
    base = f"/v1/projects/p/locations/global/publishers/{publisher}"
    with ModelServer([USELESS]) as server:
        server.check_fault = Fault(404, "The model test@1 is not listed")
        server.routes[f"{base}/models/{route}"] = model.split("/")[0]
        assert ask("--model", model, "--base-url", server.url + base).code == 1
    body = server.requests[0].body
    assert "model" not in body
    assert publisher == "google" or body["anthropic_version"] == "vertex-2023-10-16"


def test_claude_is_cached_through_a_gateway_that_allows_it(ask):
    with ModelServer([Fault(400, "Unknown field cache_control"), USELESS]) as server:
        assert ask("--model", "local/anthropic/claude", "--base-url", server.url).code == 1
    asked = [request.body.get("cache_control") for request in server.requests]
    assert asked == [{"type": "ephemeral", "ttl": "1h"}, None]


def test_deepseek_gets_reasoning_in_every_assistant_message(ask):
    replies = iter([Reply(calls=USELESS[:1], reasoning="hm"), USELESS[:1], USELESS])

    def thoughts(request):
        messages = request.body["messages"]
        return [m.get("reasoning_content") for m in messages if m["role"] == "assistant"]

    def deepseek(request):
        if None in thoughts(request):
            return Fault(400, "The `reasoning_content` in the thinking mode must be passed back.")
        return next(replies)

    with ModelServer(deepseek) as server:
        assert ask(*server.flags()).code == 1
    assert thoughts(server.requests[-1]) == ["hm", " "]


def test_gemini_continues_a_paused_reply(ask, hawkeye):
    hawkeye.env |= KEYS
    first, second = (Reply(text, finish="continuation") for text in ("One, ", "two, "))
    broken = Fault(500, during=Reply("lost " * 9, piece=5), how="cut")
    with ModelServer([first, second, broken, "three.", USELESS]) as server:
        assert ask(*server.flags("gemini")).code == 1
    bodies = [request.body for request in server.requests]
    tokens = [body.pop("continuationToken", None) for body in bodies]
    assert tokens == [None, signature(0), signature(1), signature(1), None]
    assert bodies[:4] == [bodies[0]] * 4
    assert bodies[4]["contents"][1]["parts"] == [{"text": "One, two, three."}]


def test_a_paused_reply_is_billed_and_kept_if_its_rest_is_lost(ask, hawkeye):
    hawkeye.env |= KEYS
    paused = Reply("Part.", finish="continuation")
    with ModelServer([paused, paused, Fault(400), USELESS]) as server:
        assert ask(*server.flags("gemini"), "--json").json["tokens"] == 3 * 110
    assert "Part.Part." in server.requests[3].text


@pytest.mark.parametrize("provider", PROVIDERS)
def test_synth_stops_at_a_refusal(ask, hawkeye, provider):
    hawkeye.env |= KEYS
    with ModelServer([Reply(finish="refusal")]) as server:
        result = ask(*server.flags(provider))
    assert (result.code, server.count) == (2, 1) and "policy grounds" in result.stderr
