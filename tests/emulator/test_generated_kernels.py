"""Generated Hopper kernels on the emulator, against PyTorch."""

import runpy

import pytest
import torch
from conftest import Hawkeye
from emulator import slow_unless
from guide import EXAMPLES
from hopper_ops import ATTENTION_OPS, PRODUCT_OPS
from op_text import generate
from random_ops import random_attention, random_ops, random_product
from rows_ops import ROWS_OPS
from test_emulated_kernels import emulator as emulator

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

ON_ROWS = ("qk_norm_with_rotation", "cross_entropy", "group_norm", "embedding_with_positions")
NAMED = PRODUCT_OPS | ATTENTION_OPS | {name: ROWS_OPS[name] for name in ON_ROWS}
QUICK = (
    "gated_mlp",
    "head_with_cross_entropy",
    "sliding_window",
    "group_norm",
)
SLOW = random_ops(random_product, range(12, 40)) | random_ops(random_attention, range(12, 32))


def check(emulator, op_file, source):
    torch.manual_seed(0)
    op = runpy.run_path(str(op_file))
    inputs = op["get_inputs"]()
    updated = [each.clone() for each in inputs]
    expected = torch.utils._pytree.tree_leaves(op["Model"]()(*updated))
    library = emulator.build(source)
    like = [each.contiguous() for each in expected]
    results = emulator.run(library, inputs, like, seed=0, with_inputs=True)
    for got, want in zip(results, expected + updated, strict=True):
        assert (got.double() - want.double()).norm() <= 2e-2 * want.double().norm()


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    hawkeye = Hawkeye(tmp_path_factory.mktemp("ops"))
    return hawkeye.folder, generate(hawkeye, NAMED, "sm_90")


@pytest.mark.parametrize("name", slow_unless(NAMED, QUICK))
def test_it_computes_its_op(emulator, generated, name):
    folder, kernels = generated
    assert NAMED[name].launches in (None, kernels[name]["families"])
    check(emulator, folder / f"{name}.py", kernels[name]["source"])


@pytest.mark.slow
def test_random_graphs_compute_their_ops(emulator, hawkeye):
    for name, kernel in generate(hawkeye, SLOW, "sm_90").items():
        check(emulator, hawkeye.folder / f"{name}.py", kernel["source"])


@pytest.mark.parametrize("family", slow_unless(EXAMPLES, ["rows", "attention"]))
def test_the_guides_example_computes_its_op(emulator, hawkeye, family):
    op, kernel = EXAMPLES[family]
    check(emulator, hawkeye.write("op.py", op), kernel)
