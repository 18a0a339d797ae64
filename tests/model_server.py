"""A scripted model on loopback, which speaks all four providers' protocols.

    script = [call("write_kernel", source=KERNEL), call("evaluate"), Fault(429), "Some text."]
    with ModelServer(script) as server:
        hawkeye("optimize", op, *server.flags())
    assert server.requests[2].results[0].startswith("correct")

A step is a text, a Call, a list of Calls, a Reply, a Fault, or a function from the Request to one
of these. The script is any iterable of steps, or one function for all requests. After its end every
reply calls `finish`. Providers other than `local` also need KEYS in their environment.
"""

import contextlib
import json
import re
import socket
import threading
import time
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from model_streams import Call, Reply, error_body, frame, frames

KEY = "test-key-0123456789"
KEYS = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"], KEY)
PROVIDERS = ["local", "openai", "anthropic", "gemini"]
ROUTES = {
    "/v1/chat/completions": "local",
    "/v1/responses": "openai",
    "/v1/messages": "anthropic",
    "/v1beta/models/test:streamGenerateContent?alt=sse": "gemini",
    "/v1/models/test:streamGenerateContent?alt=sse": "gemini",
}


def call(tool, /, **arguments):
    return Call(tool, json.dumps(arguments))


@dataclass
class Fault:
    """An HTTP error; or, with `during`, a reply that breaks off half way."""

    status: int = 500
    message: str = "scripted fault"
    code: str = ""
    headers: dict[str, str] = field(default_factory=lambda: {"retry-after-ms": "1"})
    during: Reply | None = None
    how: str = "error"  # With `during`: an error event, or cut, or stall.


OVERFLOW = Fault(400, "prompt is too long", "context_length_exceeded")


@dataclass
class Request:
    number: int
    provider: str
    headers: dict[str, str]
    raw: bytes
    arrived: float = field(default_factory=time.monotonic)

    @cached_property
    def body(self):
        return json.loads(self.raw)

    @property
    def text(self):
        """Every string in the request, for `in`."""
        return "\n".join(strings(self.body))

    @property
    def results(self):
        """The tool results after the last assistant message. For `local` only."""
        messages = self.body["messages"]
        last = max((i for i, m in enumerate(messages) if m["role"] == "assistant"), default=0)
        return [m["content"] for m in messages[last:] if m["role"] == "tool"]

    @property
    def last(self):
        """The text of the last message. For `local` only."""
        return self.body["messages"][-1]["content"]


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "ModelServer"

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # Tests kill their clients.
            super().handle()

    def do_GET(self):
        self.server.note_path(self.path)
        if fault := self.server.check_fault:
            self.send_fault("local", fault)
            return
        window = self.server.context_tokens
        thinking = {"types": {"adaptive": {"supported": True}}}
        description = {  # What each provider's client looks for.
            "data": [{"id": "test", "max_model_len": window}],
            "max_input_tokens": window,
            "max_tokens": 64000,
            "capabilities": {"thinking": thinking},
            "inputTokenLimit": window,
            "thinking": True,
        }
        self.send_json(200, description, {})

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.note_path(self.path)
        # A proxy gets whole URLs.
        provider = self.server.routes.get(re.sub("^http://[^/]*|.api-version=.*", "", self.path))
        if provider is None:
            self.send_fault("local", Fault(404, "no such route"))
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        number, step = self.server.next_step(provider, headers, raw)
        if isinstance(step, Reply):
            self.server.closing.wait(step.delay)
            self.stream(frames(provider, step, number))
            self.wfile.write(b"0\r\n\r\n")
        elif step.during:
            self.break_off(provider, step, number)
        else:
            self.send_fault(provider, step)

    def break_off(self, provider, fault, number):
        whole = frames(provider, fault.during, number)
        self.stream(whole[: len(whole) // 2])
        if fault.how == "error":
            error = frame(error_body(provider, fault.status, fault.message, fault.code))
            self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(error), error))
            return
        if fault.how == "stall":
            self.server.closing.wait(60)
        self.close_connection = True
        with contextlib.suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        data = b"".join(events)
        size = self.server.chunk_bytes or len(data) or 1
        for at in range(0, len(data), size):
            chunk = data[at : at + size]
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def send_fault(self, provider, fault):
        body = error_body(provider, fault.status, fault.message, fault.code)
        self.send_json(fault.status, body, fault.headers)

    def send_json(self, status, body, headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        own = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        for name, value in (own | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)


class ModelServer(ThreadingHTTPServer):
    def __init__(self, script=(), *, context_tokens=None, chunk_bytes=0, keep=True):
        """`chunk_bytes` splits the stream; without `keep`, long runs hold no requests."""
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self.paths: list[str] = []  # Of GETs too.
        self.routes = dict(ROUTES)
        self.count = 0
        self.check_fault: Fault | None = None  # The answer to the GET that comes first.
        self.context_tokens = context_tokens
        self.chunk_bytes = chunk_bytes
        self.closing = threading.Event()
        self._steps = iter(lambda: script, None) if callable(script) else iter(script)
        self._keep = keep
        self._lock = threading.Lock()

    def flags(self, provider="local"):
        path = "" if provider in ("anthropic", "gemini") else "/v1"
        return ["--model", f"{provider}/test", "--base-url", self.url + path]

    def note_path(self, path):
        if self._keep:
            self.paths.append(path)

    def next_step(self, provider, headers, raw):
        with self._lock:
            request = Request(self.count, provider, headers, raw)
            self.count += 1
            if self._keep:
                self.requests.append(request)
            step = next(self._steps, call("finish"))
        if callable(step):
            step = step(request)
        if isinstance(step, str):
            step = Reply(text=step)
        elif isinstance(step, Call | list):
            step = Reply(calls=step if isinstance(step, list) else [step])
        return request.number, step

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
