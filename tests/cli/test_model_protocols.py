"""Our requests against the vendors' SDK types, and the test server against their SDK clients."""

import base64
import json
from collections.abc import Iterator
from itertools import pairwise

import pytest
from affine import attempt, events, kernel, write_op
from model_server import KEY, KEYS, PROVIDERS, Call, Fault, ModelServer, Reply, call
from model_streams import signature
from pydantic import TypeAdapter

HISTORY = {"local": "messages", "openai": "input", "anthropic": "messages", "gemini": "contents"}


def unfolded(value):
    """Pydantic validates an Iterable field only as it is read."""
    if isinstance(value, dict):
        return {key: unfolded(item) for key, item in value.items()}
    return [unfolded(item) for item in value] if isinstance(value, list | Iterator) else value


def sdk_validator(provider):
    """A function that raises for a request with a wrong, missing or unknown field."""
    if provider == "gemini":
        return validate_gemini
    if provider == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params
    elif provider == "openai":
        from openai.types.responses.response_create_params import (
            ResponseCreateParamsStreaming as Params,
        )
    else:
        from openai.types.chat.completion_create_params import (
            CompletionCreateParamsStreaming as Params,
        )
    adapter = TypeAdapter(Params)

    def validate(body):
        if provider == "local":  # Not OpenAI's field: it goes back to the server that sent it.
            for message in body["messages"]:
                message.pop("reasoning_content", None)
        # Validation drops the fields that it does not know.
        assert unfolded(adapter.validate_python(body)) == body

    return validate


def validate_gemini(body):
    from google.genai import types

    kinds = {
        "contents": list[types.Content],
        "systemInstruction": types.Content,
        "tools": list[types.Tool],
        "generationConfig": types.GenerationConfig,
    }
    for name, value in body.items():
        TypeAdapter(kinds[name]).validate_json(json.dumps(value))


def signed(provider, number):
    return f"thought {number}" if provider == "local" else signature(number)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_resumed_tool_conversation_is_valid_for_the_sdk(hawkeye, tmp_path, provider):
    hawkeye.env |= KEYS
    hawkeye.env["HAWKEYE_API_KEY"] = KEY
    read = call("read_kernel", name="working")
    script = [
        Reply("Two at once: é✓", attempt(kernel()), "thought 0", cached_tokens=60, piece=50),
        Reply(calls=[Call("write_kernel", '{"sou')], finish="length"),
        "",
        f"Your key is {KEY}",
        Reply(calls=[read], reasoning="thought 4"),
        Fault(401, f"Revoked: {KEY}"),
        read,
        Fault(401),
    ]
    flags = ["--arch", "cpu", "--baseline", "eager", "--no-library", "--effort", "high"]
    with ModelServer(script, chunk_bytes=61) as server:
        flags += [*server.flags(provider), "--max-output-tokens", "5000", "--prices", "1,2"]
        first = hawkeye("optimize", write_op(tmp_path), "--out", "run", *flags)
        assert first.code == 3 and "Revoked" in first.stderr, first.stderr
        assert hawkeye("optimize", "--resume", "run").code == 3
    requests = server.requests

    assert requests[6].raw == requests[5].raw
    histories = [request.body[HISTORY[provider]] for request in requests]
    for earlier, later in pairwise(histories):
        assert later[: len(earlier)] == earlier
    assert signed(provider, 0) in requests[-1].text and signed(provider, 4) in requests[-1].text
    assert any(KEY in value for value in requests[0].headers.values())
    assert "temperature" not in requests[0].body
    stored = b"".join(file.read_bytes() for file in (tmp_path / "run").rglob("*.*"))
    assert KEY not in first.stderr + first.stdout + stored.decode()
    reply = events(tmp_path / "run", "reply")[0]
    assert reply["reply"]["message"]["text"] == "Two at once: é✓"
    assert reply["dollars"] == pytest.approx(120e-6)
    validate = sdk_validator(provider)
    for request in requests:
        validate(json.loads(request.raw))
    with pytest.raises((AssertionError, KeyError)):
        validate({**json.loads(requests[0].raw), "misspelt": 1})


@pytest.mark.slow
def test_another_provider_can_take_over_a_conversation(hawkeye, tmp_path):
    hawkeye.env |= KEYS
    turn = [Reply("Text.", [call("read_kernel", name="working")], "secret thought"), Fault(401)]
    start = [write_op(tmp_path), "--out", "run", "--arch", "cpu", "--compile-only", "--no-library"]
    with ModelServer(turn * len(PROVIDERS)) as server:
        for provider in PROVIDERS:
            assert hawkeye("optimize", *start, *server.flags(provider)).code == 3
            start = ["--resume", "run"]
    for earlier, request in enumerate(server.requests[::2]):
        assert request.text.count("Text.") == earlier
        assert "secret thought" not in request.text and signature(0) not in request.text
        sdk_validator(request.provider)(json.loads(request.raw))


def read_with_sdk(provider, url):
    """The text, the call's arguments and the signature, as the vendor's own client reads them."""
    question = [{"role": "user", "content": "?"}]
    if provider == "gemini":
        from google import genai

        client = genai.Client(api_key=KEY, vertexai=False, http_options={"base_url": url})
        chunks = list(client.models.generate_content_stream(model="test", contents="?"))
        parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
        text = "".join(part.text or "" for part in parts if not part.thought)
        return (
            text,
            parts[-1].function_call.args,
            base64.b64encode(parts[-1].thought_signature).decode(),
        )
    if provider == "anthropic":
        import anthropic

        client = anthropic.Anthropic(api_key=KEY, base_url=url, _strict_response_validation=True)
        with client.messages.stream(model="test", max_tokens=9, messages=question) as stream:
            thinking, text, use = stream.get_final_message().content
        return text.text, use.input, thinking.signature
    import openai

    client = openai.OpenAI(api_key=KEY, base_url=url + "/v1", _strict_response_validation=True)
    if provider == "openai":
        with client.responses.stream(model="test", input="?") as stream:
            response = stream.get_final_response()
        reasoning, _, use = response.output
        return response.output_text, json.loads(use.arguments), reasoning.encrypted_content
    with client.chat.completions.stream(model="test", messages=question) as stream:
        message = stream.get_final_completion().choices[0].message
    arguments = json.loads(message.tool_calls[0].function.arguments)
    return message.content, arguments, message.reasoning_content


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_sdk_reads_the_test_server(monkeypatch, provider):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    reply = Reply("Héllo ✓", [call("edit_kernel", old="a", new="b")], "thought 0", piece=3)
    with ModelServer([reply], chunk_bytes=7) as server:
        read = read_with_sdk(provider, server.url)
    assert read == ("Héllo ✓", {"old": "a", "new": "b"}, signed(provider, 0))
