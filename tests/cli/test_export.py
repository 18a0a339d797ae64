"""`hawkeye export`, and the exported folder as its user meets it."""

import importlib.util
import inspect
import json
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from conftest import ROOT, Hawkeye, needs_nvcc

LEDGER = ROOT / "tests/data/ledger"
QUICK = ["--baseline", "none", "--tune-time", "0"]


def load(folder):
    spec = importlib.util.spec_from_file_location("model_new", folder / "model_new.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def export_ledger(folder, arch, *flags):
    hawkeye = Hawkeye(folder)
    shutil.copy(LEDGER / "kernel.inc", kernel := folder / ("k.cpp" if arch == "cpu" else "k.cu"))
    flags = ["--arch", arch, "--from", kernel, "--no-library", "--out", "run", *QUICK, *flags]
    hawkeye("optimize", LEDGER / "ledger.py", *flags)
    return hawkeye


@pytest.fixture(scope="module", params=["cpu", pytest.param("sm_90", marks=pytest.mark.gpu)])
def ledger(request, tmp_path_factory):
    """A hawkeye in whose folder `run` and its export `out` lie."""
    folder = tmp_path_factory.mktemp("it's exported")
    hawkeye = export_ledger(folder, request.param, "--range", "ROWS=1..40")
    hawkeye("export", "run", "--out", "out", expect=0)
    hawkeye.out = folder / "out"
    hawkeye.device = "cpu" if request.param == "cpu" else "cuda"
    return hawkeye


@pytest.fixture(autouse=True)
def strict(monkeypatch, tmp_path):
    """No fallback can pass for the kernel."""
    monkeypatch.setenv("HAWKEYE_STRICT", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with torch.no_grad():
        yield


def models(ledger, folder=None):
    export = load(folder or ledger.out)
    original, new = export.Model(8).to(ledger.device), export.ModelNew(8).to(ledger.device)
    new.load_state_dict(original.state_dict())
    return original, new


def assert_agree(original, new, x, gain=3.0):
    totals = torch.ones_like(x), torch.ones_like(x)
    expected, got = original(x, totals[0], gain), new(x, gain=gain, total=totals[1])
    assert type(got) is type(expected)
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(*totals)


def test_serves_every_size_of_the_range_in_any_layout(ledger):
    original, new = models(ledger)
    assert inspect.signature(new.forward) == inspect.signature(original.forward)
    for rows in range(1, 41):
        assert_agree(original, new, torch.randn(rows, 8, device=ledger.device))
    assert_agree(original, new, torch.randn(8, 7, device=ledger.device).T)
    assert_agree(original, new, torch.randn(41, device=ledger.device)[1:].view(5, 8))


def test_repacked_weights_follow_the_weights(ledger):
    original, new = models(ledger)
    x = torch.randn(5, 8, device=ledger.device)
    assert_agree(original, new, x)
    for model in (original, new):
        model.weights[0].mul_(3)
    assert_agree(original, new, x)
    for model in (original, new):
        model.weights[0].data.add_(1)
    load(ledger.out).refresh()
    assert_agree(original, new, x)
    with torch.inference_mode():
        assert_agree(*models(ledger), x)


def test_what_was_not_verified_is_refused_when_strict(ledger):
    original, new = models(ledger)
    x = torch.randn(5, 8, device=ledger.device)
    shifted = load(ledger.out).ModelNew(8, shift=1.0).to(ledger.device)
    changed = load(ledger.out).ModelNew(8).to(ledger.device)
    changed.shift = 2.0
    for model, arguments, reason in [
        (new, [x.new_ones(41, 8)], r"as float32\[41, 8\]"),
        (new, [x.double()], "as float64"),
        (new, [x, 2.0], "gain = 2.0"),
        (shifted, [x], "shift = 1.0"),
        (changed, [x], "self.shift = 2.0"),
        (load(ledger.out).ModelNew(8).to("meta"), [x.to("meta")], "tensors are on meta"),
    ]:
        with pytest.raises(RuntimeError, match=reason):
            assert_agree(lambda *_: None, model, *arguments)
    with torch.enable_grad(), pytest.raises(RuntimeError, match="gradients"):
        assert_agree(original, new, x)


def test_falls_back_with_one_warning(ledger, monkeypatch, tmp_path):
    monkeypatch.delenv("HAWKEYE_STRICT")
    original, new = models(ledger, shutil.copytree(ledger.out, tmp_path / "copy"))
    x = torch.randn(50, 8, device=ledger.device)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        assert_agree(original, new, x)
        assert_agree(original, torch.compile(new, fullgraph=True, backend="aot_eager"), x)
        with torch.enable_grad():
            new(x[:4], x[:4].clone(), 3.0).weighed.sum().backward()
    assert len([w for w in seen if "exported kernel" in str(w.message)]) == 1
    torch.testing.assert_close(new.weights[0].grad, 6 * x[:4].sum(0))


def test_one_compiled_graph_serves_the_range(ledger):
    original, new = models(ledger)
    torch.compiler.reset()
    compiled = torch.compile(new, fullgraph=True, backend="aot_eager")
    for rows in range(2, 30):  # Far more than the limit on recompilations.
        assert_agree(original, compiled, torch.randn(rows, 8, device=ledger.device))
    with pytest.raises(Exception, match="not verified"):
        assert_agree(original, compiled, torch.randn(41, 8, device=ledger.device))


@pytest.mark.gpu
def test_threads_run_it_on_their_own_streams(ledger):
    if ledger.device == "cpu":
        pytest.skip("the CPU has no streams")
    original, new = models(ledger)
    torch.cuda.synchronize()

    @torch.no_grad()
    def call(rows):
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(20):
                x, total = torch.zeros(2, rows, 8, device="cuda").unbind()
                torch.cuda._sleep(2_000_000)  # On any other stream the kernel would read zeros.
                result = new(x.normal_(), total, 3.0)
                torch.testing.assert_close(result, original(x, total, 3.0))

    with ThreadPoolExecutor() as threads:
        list(threads.map(call, [2, 40, 8]))


@pytest.mark.gpu
def test_runs_in_cuda_graphs(ledger):
    if ledger.device == "cpu":
        pytest.skip("the CPU has no streams")
    original, new = models(ledger)
    x, total = torch.randn(2, 8, 8, device="cuda")
    new(x, total, 3.0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = new(x, total, 3.0)
    x.normal_()
    for model in (original, new):
        model.weights[0].neg_()
    graph.replay()
    torch.testing.assert_close(result, original(x, total, 3.0))

    torch.compiler.reset()
    graphed = torch.compile(lambda x: new(x, x + 1, 3.0), fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        torch.testing.assert_close(graphed(x.normal_()), original(x, total, 3.0))


def test_builds_itself_where_its_library_does_not_load(ledger, tmp_path):
    copy = shutil.copytree(ledger.out, tmp_path / "copy")
    (copy / "kernel.so").write_text("from another machine")
    assert_agree(*models(ledger, copy), torch.randn(5, 8, device=ledger.device))


def test_an_edited_kernel_is_neither_run_nor_overwritten(ledger, tmp_path):
    copy = shutil.copytree(ledger.out, tmp_path / "copy")
    kernel = copy / json.loads((copy / "manifest.json").read_text())["kernel"]
    kernel.write_text(kernel.read_text().replace("0.5F", "0.6F"))
    with pytest.raises(RuntimeError, match="was edited"):
        assert_agree(*models(ledger, copy), torch.randn(5, 8, device=ledger.device))
    assert kernel.name in ledger("export", "run", "--out", copy, expect=2).stderr
    assert "neither empty" in ledger("export", "run", "--out", tmp_path, expect=2).stderr
    assert "0.6F" in kernel.read_text()


def test_eval_checks_an_export_with_its_own_headers(ledger, tmp_path):
    copy = shutil.copytree(ledger.out, tmp_path / "copy")
    header = copy / "include/hawkeye/call.h"
    header.write_text(header.read_text() + "#warning the export's own\n")
    verdict = ledger("eval", copy, "--quick", "--no-counters", "--json", expect=0).json
    assert verdict["status"] == "correct"
    assert "the export's own" in verdict["compiler_output"]
    assert any("ROWS=40" in check for check in verdict["checks"])


def test_pip_installs_it(ledger, tmp_path, monkeypatch):
    copy = shutil.copytree(ledger.out, tmp_path / "copy")
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
    ]
    subprocess.run([*pip, "--target", tmp_path / "site", copy], check=True)
    shutil.rmtree(copy)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("PATH", "")  # It needs no compiler.
    monkeypatch.delitem(sys.modules, "ledger_kernel", raising=False)
    package = importlib.import_module("ledger_kernel")
    original, new = package.Model(8).to(ledger.device), package.ModelNew(8).to(ledger.device)
    new.load_state_dict(original.state_dict())
    assert_agree(original, new, torch.randn(5, 8, device=ledger.device))
    for name in [name for name in sys.modules if name.startswith("ledger_kernel.")]:
        del sys.modules[name]


def build_with_cmake(export, folder):
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(user C)\n"
        f'add_subdirectory("{export}" kernel)\nadd_executable(user "{LEDGER}/main.c")\n'
        "target_link_libraries(user PRIVATE ledger_kernel)\n"
    )
    subprocess.run(["cmake", "-S", folder, "-B", folder / "build"], check=True)
    subprocess.run(["cmake", "--build", folder / "build"], check=True)
    return folder / "build/user"


def test_a_c_program_links_it(ledger, tmp_path):
    if ledger.device != "cpu":
        pytest.skip("main.c has its tensors on the host")
    program = build_with_cmake(shutil.copytree(ledger.out, tmp_path / "copy"), tmp_path)
    assert subprocess.check_output(program, text=True) == "30.5 11 2\n"


@needs_nvcc
@pytest.mark.slow
def test_a_cuda_kernel_is_exported_and_built_without_a_gpu(tmp_path):
    hawkeye = export_ledger(tmp_path, "sm_90", "--compile-only")
    assert "--unverified" in hawkeye("export", "run", "--out", "out", expect=1).stderr
    assert not (tmp_path / "out").exists()
    manifest = hawkeye("export", "run", "--out", "out", "--unverified", "--json").json["manifest"]
    assert not manifest["verified"]
    assert "not verified" in (tmp_path / "out/README.md").read_text()
    with pytest.raises(RuntimeError, match="it is for sm_90, and the tensors are on cpu"):
        load(tmp_path / "out").ModelNew(8)(torch.ones(12, 8), torch.ones(12, 8), 3.0)
    assert build_with_cmake(tmp_path / "out", tmp_path).exists()


@pytest.mark.slow
def test_linear_attention_runs_inside_a_compiled_model(hawkeye, arch):
    folder = (
        "examples/linear_attention.py"
        if arch == "cpu"
        else "reference_kernels/linear_attention/op.py"
    )
    hawkeye(
        "optimize",
        ROOT / folder,
        "--arch",
        arch,
        "--set",
        "T=128",
        "--out",
        "run",
        *QUICK,
        expect=0,
    )
    manifest = hawkeye("export", "run", "--json", expect=0).json["manifest"]
    assert manifest["verified"] and manifest["origin"].startswith("library linear_attention")
    export = load(hawkeye.folder / "run/export")
    q, k, v = (x.to("cpu" if arch == "cpu" else "cuda") for x in export.op.get_inputs())

    def block(attention):
        return attention(q * 0.5, k, v).relu()

    got = torch.compile(block, fullgraph=True)(export.ModelNew()).float()
    expected = block(export.Model()).float()
    assert (got - expected).norm() < (1e-5 if arch == "cpu" else 1e-2) * expected.norm()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*never verified")
def test_output_sizes_follow_several_ranges(hawkeye):
    idle = hawkeye.write("k.cpp", 'extern "C" int hawkeye_run(const void*) { return 0; }')
    ranges = ["--range=BATCH=1..8", "--range=CHANNELS=2..16:2", "--range=SIDE=5..64"]
    flags = ["--arch=cpu", "--compile-only", "--no-library", "--set=SCALE=0.5", *ranges]
    hawkeye("optimize", ROOT / "tests/data/strided_net.py", *flags, "--from", idle, "--out", "run")
    assert "--unverified" in hawkeye("export", "run", expect=1).stderr
    hawkeye("export", "run", "--unverified", expect=0)
    export = load(hawkeye.folder / "run/export")
    assert export.op.SCALE == 0.5

    original, new = export.Model(6).eval(), export.ModelNew(6).eval()
    for side in range(5, 65):
        batch = side % 8 + 1
        inputs = torch.rand(batch, 6, side, side), {"bias": torch.rand(batch + side)}
        got, expected = new(*inputs), original(*inputs)
        assert got.features.shape == expected.features.shape
        assert got.rest[0].indices.shape == expected.rest[0].indices.shape
    with pytest.raises(RuntimeError, match="verified in eval mode"):
        new.train()(*inputs)
    with pytest.raises(RuntimeError, match="not verified for"):
        export.ModelNew(5).eval()(inputs[0][:, :5], inputs[1])
