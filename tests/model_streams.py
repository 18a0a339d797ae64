"""A scripted reply as each provider would stream it. The vendors' SDKs check these in the tests."""

import base64
import json
from dataclasses import dataclass, field
from typing import Any

Event = dict[str, Any]


@dataclass
class Call:
    name: str
    arguments: str  # Raw text, so that it can be invalid.


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    reasoning: str = ""
    finish: str = "stop"  # Or length, refusal; for Gemini also malformed, continuation.
    input_tokens: int = 100  # With the cached ones.
    cached_tokens: int = 0
    output_tokens: int = 10
    piece: int = 4096  # Characters in one delta.
    delay: float = 0  # Seconds before the first byte.

    def pieces(self, text):
        return [text[at : at + self.piece] for at in range(0, len(text), self.piece)]


def signature(number):
    """The opaque reasoning state of the reply to request `number`."""
    return base64.b64encode(f"signed {number:05}".encode()).decode()


def chat_events(reply, number):
    def chunk(choices, **more):
        head = {"id": f"chat_{number}", "object": "chat.completion.chunk", "created": 1}
        return {**head, "model": "test", "choices": choices, **more}

    deltas: list[Event] = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in reply.pieces(reply.reasoning)]
    deltas += [{"content": piece} for piece in reply.pieces(reply.text)]
    for index, call in enumerate(reply.calls):
        opening = {"index": index, "id": f"call_{number}_{index}", "type": "function"}
        deltas.append({"tool_calls": [{**opening, "function": {"name": call.name}}]})
        for piece in reply.pieces(call.arguments):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    reasons = {"length": "length", "refusal": "content_filter"}
    reason = reasons.get(reply.finish, "tool_calls" if reply.calls else "stop")
    usage = {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
    return [
        *(chunk([{"index": 0, "delta": delta, "finish_reason": None}]) for delta in deltas),
        chunk([{"index": 0, "delta": {}, "finish_reason": reason}]),
        chunk([], usage=usage),
    ]


def responses_events(reply, number):
    events: list[Event] = []
    output: list[Event] = []

    def add_item(opening, inner, closing):
        place = {"output_index": len(output)}
        events.append({"type": "response.output_item.added", **place, "item": opening})
        events.extend({**event, **place, "item_id": opening["id"]} for event in inner)
        output.append({**opening, **closing})
        events.append({"type": "response.output_item.done", **place, "item": output[-1]})

    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        add_item(
            {"type": "reasoning", "id": f"rs_{number}", "summary": []},
            [],
            {"summary": summary, "encrypted_content": signature(number)},
        )
    if reply.text:
        part = {"type": "output_text", "text": "", "annotations": []}
        delta = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
        add_item(
            {**item, "status": "in_progress", "phase": "commentary"},
            [{"type": "response.content_part.added", "content_index": 0, "part": part}]
            + [{**delta, "delta": piece} for piece in reply.pieces(reply.text)],
            {"status": "completed", "content": [{**part, "text": reply.text}]},
        )
    for index, call in enumerate(reply.calls):
        item = {"type": "function_call", "id": f"fc_{number}_{index}", "name": call.name}
        add_item(
            {**item, "call_id": f"call_{number}_{index}", "arguments": "", "status": "in_progress"},
            [
                {"type": "response.function_call_arguments.delta", "delta": piece}
                for piece in reply.pieces(call.arguments)
            ],
            {"arguments": call.arguments, "status": "completed"},
        )
    response = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": "test",
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }
    reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.finish)
    status = "incomplete" if reason else "completed"
    ending = {
        "status": status,
        "output": output,
        "incomplete_details": {"reason": reason} if reason else None,
        "usage": {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
    }
    events.insert(0, {"type": "response.created", "response": response})
    events.append({"type": f"response.{status}", "response": {**response, **ending}})
    return [{**event, "sequence_number": index} for index, event in enumerate(events)]


def messages_events(reply, number):
    def deltas(kind, name, text):
        return [{"type": kind, name: piece} for piece in reply.pieces(text)]

    blocks: list[tuple[Event, list[Event]]] = []
    if reply.reasoning:
        signed = {"type": "signature_delta", "signature": signature(number)}
        thinking = deltas("thinking_delta", "thinking", reply.reasoning)
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, [*thinking, signed]))
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, deltas("text_delta", "text", reply.text)))
    for index, call in enumerate(reply.calls):
        block = {"type": "tool_use", "id": f"call_{number}_{index}", "name": call.name, "input": {}}
        blocks.append((block, deltas("input_json_delta", "partial_json", call.arguments)))
    usage = {
        "input_tokens": reply.input_tokens - reply.cached_tokens,
        "cache_read_input_tokens": reply.cached_tokens,
        "output_tokens": 1,
    }
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "test"}
    events: list[Event] = [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "ping"},
    ]
    for index, (block, pieces) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in pieces]
        events.append({"type": "content_block_stop", "index": index})
    reasons = {"length": "max_tokens", "refusal": "refusal"}
    reason = reasons.get(reply.finish, "tool_use" if reply.calls else "end_turn")
    stop: Event = {"stop_reason": reason}
    if reply.finish == "refusal":
        details = {"type": "refusal", "category": "general_harms", "explanation": "Scripted."}
        stop["stop_details"] = details
    ending = {"delta": stop, "usage": {"output_tokens": reply.output_tokens}}
    return [*events, {"type": "message_delta", **ending}, {"type": "message_stop"}]


def gemini_events(reply, number):
    parts: list[Event] = [{"text": p, "thought": True} for p in reply.pieces(reply.reasoning)]
    parts += [{"text": piece} for piece in reply.pieces(reply.text)]
    reasons = {"length": "MAX_TOKENS", "refusal": "SAFETY", "malformed": "MALFORMED_FUNCTION_CALL"}
    reason = reasons.get(reply.finish, "STOP")
    try:
        calls = [
            {"functionCall": {"name": call.name, "args": json.loads(call.arguments)}}
            for call in reply.calls
        ]
    except ValueError:  # Gemini parses calls itself, and sends none that it cannot.
        calls = []
        reason = reasons.get(reply.finish, reasons["malformed"])
    tail = calls or [{"text": ""}]
    if reply.reasoning:
        tail[0]["thoughtSignature"] = signature(number)
    events: list[Event] = [
        {"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}]}
        for part in parts + tail
    ]
    events[-1]["candidates"][0]["finishReason"] = reason
    if reply.finish == "continuation":
        paused = {"finishReason": "CONTINUATION", "continuationToken": signature(number)}
        events[-1]["candidates"][0] |= paused
    events[-1]["usageMetadata"] = {
        "promptTokenCount": reply.input_tokens,
        "cachedContentTokenCount": reply.cached_tokens,
        "candidatesTokenCount": reply.output_tokens,
    }
    return events


EVENTS = {
    "local": chat_events,
    "openai": responses_events,
    "anthropic": messages_events,
    "gemini": gemini_events,
}


def error_body(provider, status, message, code=""):
    if provider == "anthropic":
        kinds = {401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error"}
        kind = kinds.get(status, "api_error" if status >= 500 else "invalid_request_error")
        details = {"details": {"error_code": code}} if code else {}
        return {"type": "error", "error": {"type": kind, "message": message, **details}}
    if provider == "gemini":
        return {"error": {"code": status, "message": message, "status": code or "UNKNOWN"}}
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "code": code or None}}


def frame(event):
    """One server-sent event."""
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def frames(provider, reply, number):
    ending = [b"data: [DONE]\n\n"] if provider == "local" else []
    return [*map(frame, EVENTS[provider](reply, number)), *ending]
