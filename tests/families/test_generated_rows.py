"""Generated kernels of the rows family, through the verifier."""

import pytest
from op_text import shortcomings
from random_ops import random_ops, random_rows
from rows_ops import ROWS_OPS


@pytest.mark.parametrize("half", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_everyday_ops_verify(hawkeye, arch, half):
    assert shortcomings(hawkeye, dict(list(ROWS_OPS.items())[half::2]), arch) == {}


def test_random_graphs_verify(hawkeye, arch):
    assert shortcomings(hawkeye, random_ops(random_rows, range(8)), arch) == {}


@pytest.mark.slow
def test_many_more_random_graphs_verify(hawkeye):
    assert shortcomings(hawkeye, random_ops(random_rows, range(8, 150)), "cpu") == {}
