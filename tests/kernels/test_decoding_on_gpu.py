"""Hopper's main loops for few rows and few queries, on a GPU."""

import pytest
from decoding_ops import DECODING_OPS
from op_text import shortcomings
from test_product_family import Shape, check, compile_for_hopper, on_gpu

pytestmark = pytest.mark.gpu

OPS = ["Plain", "Gelu", "Gated", "GatedDepthFirst", "Scaled"]
# Every tile's height, ragged; one step and many; batches; more blocks than run at once.
SHAPES = [
    *(Shape(rows, 2056, 4112) for rows in (1, 8, 9, 32, 33, 64, 65, 128, 129, 190, 256, 257, 384)),
    *(Shape(rows, 8200, 1040) for rows in (3, 50, 100, 200, 300)),
    Shape(5, 200, 16),
    Shape(20, 392, 1168, batch=37),
    Shape(70, 136, 784, batch=3, shared="w"),
    Shape(2, 70000, 528),
    Shape(16, 512, 8192, like_signs=True),
]


@pytest.mark.parametrize("op", OPS)
def test_products_of_few_rows(tmp_path, op):
    compile_for_hopper(op, "", tmp_path / "op.so")
    run = on_gpu(tmp_path / "op.so")
    # Gated loads a residual, whose rows must be aligned.
    for shape in SHAPES + ([] if op == "Gated" else [Shape(7, 50257, 768), Shape(99, 1001, 2048)]):
        check(run, op, shape, "cuda")


def test_partners_in_both_loops(tmp_path):
    compile_for_hopper("Rotary", "", tmp_path / "op.so")
    run = on_gpu(tmp_path / "op.so")
    for rows in (1, 32, 50, 128, 200, 1000):
        for columns in (320, 3072):
            check(run, "Rotary", Shape(rows, columns, 2056), "cuda")


def test_generated_kernels_verify(hawkeye):
    assert shortcomings(hawkeye, DECODING_OPS, "sm_90") == {}
