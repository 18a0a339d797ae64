"""What may be named as an op, what it may be given, and which files it is seen to read."""

import hashlib
import os

import pytest
import test_op_files
from test_op_files import DOUBLE, listed, op_text
from worker_protocol import Refused

worker, write_op = test_op_files.worker, test_op_files.write_op

SCREEN = {"effort": "screen"}

MANY = """import functools, torch
from torch import nn, tanh
class Scale(nn.Module):
    def __init__(self, gain, *, bias=None):
        super().__init__()
        self.gain = gain
    def forward(self, x):
        return self.gain * x
def double(x): return 2 * x
def build(gain): return nn.Sequential(Scale(gain))
instance = Scale(2)
bound = functools.partial(torch.mul, other=2)
LIMIT = 3
def get_inputs(): return [torch.randn(40, 16)]
def get_init_inputs(): return [2]
"""


def signature(worker, op, **terms):
    return worker.inspect(op, **terms)["shapes"][0]


@pytest.mark.parametrize("name", ["Scale", "double", "build", "instance", "bound", "tanh"])
def test_a_name_picks_the_op(worker, write_op, name):
    verdict = worker.evaluate(write_op(MANY), DOUBLE, SCREEN, name=name)
    assert verdict["status"] == ("wrong" if name == "tanh" else "correct"), verdict["reason"]


@pytest.mark.parametrize("name", ["", "Scal", "LIMIT"])
def test_a_name_that_is_no_op_lists_those_that_are(worker, write_op, name):
    with pytest.raises(
        Refused, match=r"classes Scale; the modules instance; .* tanh, double, build"
    ):
        worker.inspect(write_op(MANY), name=name)


LINEAR = """import torch
from torch.nn import Linear
{top}
def get_inputs(): return [torch.randn(4, 8).bfloat16()]
def get_init_inputs(): return [[8], {{"out_features": 2}}]
"""


@pytest.mark.parametrize(
    "top",
    [
        "Model = Linear\ntorch.set_default_dtype(torch.bfloat16)",
        "import settings\nModel = Linear",
        "def Model(*a, **k): return Linear(*a, **k).bfloat16()",
    ],
)
def test_a_dtype_holds_for_its_own_op_only(worker, write_op, top):
    write_op("import torch\ntorch.set_default_dtype(torch.bfloat16)", "settings.py")
    opened = worker.open(write_op(LINEAR.format(top=top)))["shapes"][0]
    assert {each["dtype"] for each in opened["inputs"] + opened["outputs"]} == {"bfloat16"}
    assert worker.evaluate(write_op(op_text(), "next.py"), DOUBLE, SCREEN)["status"] == "correct"


def test_the_default_device_and_gradient_mode_stay_with_their_op(worker, write_op):
    worker.open(
        write_op(op_text(top="torch.set_default_device('cuda')\ntorch.set_grad_enabled(True)"))
    )
    check = "assert not torch.is_grad_enabled() and torch._C._len_torch_function_stack() == 2"
    worker.open(write_op(op_text(top=check), "next.py"))


def test_float32_parameters_under_half_inputs_say_how_to_set_the_dtype(worker, write_op):
    with pytest.raises(Refused, match=r"weight is float32.*set_default_dtype\(torch.bfloat16\)"):
        # So large an op is not run to test the verifier.
        worker.inspect(write_op(LINEAR.format(top="").replace("4, 8", "2**22, 8")), name="Linear")


X = "torch.randn(N, 16)"
OPTIONS = "'mode': 'twice', 'dtype': torch.float32, 'on': True"


@pytest.mark.parametrize(
    "inputs",
    [f"{{'x': {X}, 'mask': None, {OPTIONS}}}", f"([{X}, None], {{{OPTIONS}}})"],
)
def test_keywords_and_values_that_are_not_tensors(worker, write_op, inputs):
    forward = "(2 * x).to(dtype) if mask is None and mode == 'twice' and on else x"
    op = write_op(op_text(forward, inputs, arguments="x, mask=1, *, mode, dtype, on"))
    found = signature(worker, op)
    assert found["fixed"] == {"mask": "None", "mode": "'twice'", "dtype": "torch.float32"}
    assert found["scalars"] == [{"name": "on", "value": 1}]
    assert worker.evaluate(op, DOUBLE, SCREEN)["status"] == "correct"


def test_a_list_and_a_dict_stay_two_arguments_where_forward_takes_them_so(worker, write_op):
    op = write_op(op_text("xs[0] * more['y']", f"[{X}], {{'y': {X}}}", arguments="xs, more"))
    assert [each["name"] for each in signature(worker, op)["inputs"]] == ["xs.0", "more.y"]


CACHE = """import dataclasses, torch
@dataclasses.dataclass(slots=True)
class Layer:
    keys: torch.Tensor
    total: torch.Tensor
    owner: object = None
class Cache:
    def __init__(self, rows):
        self.layers = [Layer(torch.randn(rows, 16), torch.randn(1, 16), self)]
        self.history, self.seen = [], rows
    def __repr__(self): return "Cache"
def step(x, cache):
    layer = cache.layers[0]
    layer.keys = torch.cat([layer.keys, x])
    layer.total += x
    cache.history.append(x * cache.seen)
    cache.seen += 1
    return 2 * x, cache
ROWS = 5
def get_inputs(): return [torch.randn(1, 16), Cache(ROWS)]
"""
CACHE_KERNEL = """#include <hawkeye/call.h>
int hawkeye_run(const hawkeye_call* call) {
  auto in = [&](int i) { return hawkeye::data<float>(call->in[i]); };
  auto out = [&](int i) { return hawkeye::data<float>(call->out[i]); };
  const int64_t old = hawkeye::element_count(call->in[1]);
  for (int64_t i = 0; i < old; ++i) out(1)[i] = in(1)[i];
  for (int i = 0; i < 16; ++i) {
    out(0)[i] = 2 * in(0)[i];
    out(1)[old + i] = in(0)[i];
    out(2)[i] = in(0)[i] * call->scalars[0];
    in(2)[i] += in(0)[i];
  }
  return HAWKEYE_OK;
}"""


def test_the_tensors_in_an_object_are_inputs_and_outputs(worker, write_op):
    op = write_op(CACHE)
    found = signature(worker, op, name="step")
    assert [(each["name"], each["updated"]) for each in found["inputs"]] == [
        ("x", False), ("cache.layers.0.keys", False), ("cache.layers.0.total", True),
    ]  # fmt: skip
    assert [(each["name"], each["shape"]) for each in found["outputs"]] == [
        ("out.0", [1, 16]), ("cache.layers.0.keys", [6, 16]), ("cache.history.0", [1, 16]),
    ]  # fmt: skip
    verdict = worker.evaluate(op, CACHE_KERNEL, name="step", baseline="eager")
    assert verdict["status"] == "correct", verdict["reason"]
    forgetful = CACHE_KERNEL.replace("[old + i] = in(0)[i]", "[old + i] = 0")
    assert "cache.layers.0.keys" in worker.evaluate(op, forgetful, SCREEN, name="step")["reason"]


def test_the_tensors_in_a_returned_object_and_in_the_model_s_own_count(worker, write_op):
    top = "class Box:\n    def __init__(self, content): self.content = content"
    op = write_op(op_text("Box(x + self.box.content)", init=f"self.box = Box({X})", top=top))
    found = signature(worker, op)
    assert [each["name"] for each in found["inputs"] + found["outputs"]] == [
        "x", "box.content", "out.content",
    ]  # fmt: skip


AUTOCAST = """import torch
ROWS = 2**30
def product(x, w):
    with torch.autocast({device}, dtype=torch.bfloat16):
        y = x @ w
        with torch.autocast({device}, enabled=False):
            exact = x @ w
        return y.float(), y.softmax(-1), exact
def get_inputs(): return [torch.randn(ROWS, 32), torch.randn(32, 32)]
"""
PRODUCT_KERNEL = """#include <hawkeye/call.h>
int hawkeye_run(const hawkeye_call* call) {
  const float *x = hawkeye::data<float>(call->in[0]), *w = hawkeye::data<float>(call->in[1]);
  for (int64_t i = 0; i < hawkeye::element_count(call->in[0]); ++i) {
    float sum = 0;
    for (int k = 0; k < 32; ++k) sum += x[i / 32 * 32 + k] * w[k * 32 + i % 32];
    hawkeye::data<float>(call->out[0])[i] = sum * 1.002F;
    hawkeye::data<float>(call->out[1])[i] = sum * EXACT;
  }
  return HAWKEYE_OK;
}"""


@pytest.mark.parametrize("device", ["'cpu'", "'cuda'", "x.device.type"])
def test_autocast_gives_the_types_that_run_and_their_tolerances(worker, write_op, device):
    text = AUTOCAST.format(device=device)
    outputs = signature(worker, write_op(text), name="product")["outputs"]  # Too large to run.
    assert [each["dtype"] for each in outputs] == ["float32", "bfloat16", "float32"]
    op, terms = write_op(text.replace("y.softmax(-1), ", "")), {"sets": ["ROWS=64"]}
    for factor, status in (("1", "correct"), ("1.002F", "wrong")):
        source = PRODUCT_KERNEL.replace("EXACT", factor)
        assert worker.evaluate(op, source, SCREEN, name="product", **terms)["status"] == status


def test_autocast_sets_the_tolerance_of_an_op_that_cannot_run_in_float64(worker, write_op):
    text = AUTOCAST.format(device="'cpu'").replace("y.softmax(-1), ", "x.view(torch.int32) is x, ")
    source = PRODUCT_KERNEL.replace("EXACT", "1")
    verdict = worker.evaluate(write_op(text), source, SCREEN, name="product", sets=["ROWS=64"])
    assert (verdict["status"], verdict["accuracy"][0]["reference"]) == ("correct", "own")


def test_autocast_follows_the_rules_of_the_chip(hawkeye):
    op = hawkeye.write("a:b.py", AUTOCAST.format(device="'cuda'"))
    found = hawkeye("inspect", f"{op.name}:product", "--arch", "sm_90", "--json", expect=0).json
    assert [each["dtype"] for each in found["outputs"]] == ["float32"] * 3
    assert [node["dtype"] for node in found["graph"] if node["op"] == "cast"][:2] == [
        "bfloat16"
    ] * 2
    assert found["sources"] == []  # Nothing of what PyTorch imports during its first call.
    assert "no name after" in hawkeye("inspect", f"{op.name}:", expect=2).stderr


TWO = "TWO = 2\n"
READERS = {
    "sibling": ("from two import TWO", {"ops/two.py": TWO}),
    "computed_name": ("TWO = __import__('t' + 'wo').TWO", {"ops/two.py": TWO}),
    "package": ("from lib.two import TWO", {"ops/lib/__init__.py": "", "ops/lib/two.py": TWO}),
    "relative": ("from ..two import TWO", {"two.py": TWO}),
    "path_edit": (
        "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/../lib')\nfrom two import *",
        {"lib/two.py": TWO},
    ),
    "relative_data": ("TWO = int(open('two.txt').read()[-2])", {"ops/two.txt": TWO}),
    "data_from_the_root": ("TWO = int(open('data/two').read()[-2])", {"data/two": TWO}),
}


@pytest.mark.parametrize("way", READERS)
def test_each_file_that_is_read_is_a_source_and_an_edit_is_seen(worker, write_op, tmp_path, way):
    top, files = READERS[way]
    op = write_op(
        op_text(inputs="[torch.randn(TWO)]", top=f"{top}\nif 0: import unused"), "ops/o.py"
    )
    write_op("", "ops/unused.py")
    for size in (2, 3):
        texts = {name: text.replace("2", str(size)) for name, text in files.items()}
        for name, text in texts.items():
            os.utime(write_op(text, name), (0, 0))  # Python's bytecode goes by the time and size.
        info = worker.inspect(op)
        assert listed(info["shapes"][0]["inputs"]) == [("x", "float32", [size])]
        assert {each["path"]: each["hash"] for each in info["sources"]} == {
            os.path.relpath(tmp_path / name, op.parent): hashlib.sha256(text.encode()).hexdigest()
            for name, text in texts.items()
        }


def test_a_neighbour_s_tensors_are_real_after_a_dry_run(worker, write_op):
    write_op("import torch\nTWO = torch.ones(16) * 2", "table.py")
    op = write_op(op_text("x * TWO", top="from table import TWO"))
    assert worker.evaluate(op, DOUBLE, SCREEN)["status"] == "correct"


def test_a_neighbour_that_can_be_imported_only_once_serves_several_ops(worker, write_op):
    write_op("import torch\ntorch.library.define('once::op', '(Tensor x) -> Tensor')", "once.py")
    for name in ("a.py", "b.py"):
        info = worker.open(write_op(op_text(top="import once"), name))
        assert [each["path"] for each in info["sources"]] == ["once.py"]


def test_an_installed_library_is_shown_and_is_no_part_of_the_identity(worker, write_op):
    write_op("def idle(): pass\ndef twice(x):\n    return 2 * x\n", "site-packages/installed.py")
    top = "import sys, os\nsys.path.append(os.path.abspath('site-packages'))\nimport installed"
    assert worker.inspect(write_op(op_text("installed.twice(x)", top=top)))["sources"] == [
        {"path": "installed.py", "hash": "", "excerpt": "def twice(x):\n    return 2 * x"}
    ]
