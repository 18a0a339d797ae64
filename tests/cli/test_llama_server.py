"""A real llama-server on loopback, over its three routes. conda-forge's llama.cpp has one."""

import contextlib
import shutil
import socket
import subprocess
import time
from http.client import HTTPConnection

import pytest
from affine import events, write_op
from model_server import KEY, KEYS
from small_model import write_gguf

pytestmark = pytest.mark.slow


def is_ready(port):
    with (
        contextlib.suppress(OSError),
        contextlib.closing(HTTPConnection("127.0.0.1", port)) as http,
    ):
        http.request("GET", "/health")
        return http.getresponse().status == 200
    return False


@pytest.fixture(scope="module")
def llama_url(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on PATH")
    pytest.importorskip("gguf", reason="install tests/requirements-slow.txt")
    model = tmp_path_factory.mktemp("llama") / "small.gguf"
    write_gguf(model)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = ["-c", "1024", "-np", "1", "-t", "1", "--temp", "0", "--api-key", KEY]
    address = ["--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(["llama-server", "-m", model, *flags, *address]) as server:
        try:
            while not is_ready(port):
                assert server.poll() is None
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


@pytest.mark.parametrize("provider", ["local", "openai", "anthropic"])
def test_a_run_goes_past_a_context_overflow(hawkeye, tmp_path, llama_url, provider):
    hawkeye.env |= KEYS | {"HAWKEYE_API_KEY": KEY}
    flags = ["--arch", "cpu", "--baseline", "eager", "--no-library", "--context", "none"]
    # Told of a window that is too large, hawkeye runs into the real one.
    model = ["--model", f"{provider}/small", "--base-url", llama_url, "--context-tokens", 100_000]
    hawkeye.write("prompts/system.md", "You write kernels.")  # The real one takes a CPU minutes.
    limits = ["--turns", 6, "--max-output-tokens", 48, "--prompts", "prompts"]
    result = hawkeye("optimize", write_op(tmp_path), "--out", "run", *flags, *model, *limits)
    assert result.code == 1, result.stderr

    replies = [event["reply"] for event in events(tmp_path / "run", "reply")]
    overflow = [reply["outcome"] for reply in replies].index("context_overflow")
    for part in (replies[:overflow], replies[overflow + 1 :]):
        calls = [call["name"] for reply in part for call in reply["message"]["calls"]]
        assert "read_kernel" in calls
    assert not any(reply["usage"]["estimated"] for reply in replies)
    assert any(reply["usage"]["cache_read"] > 0 for reply in replies)
