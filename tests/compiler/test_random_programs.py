"""Native code against NumPy on random programs. `FUZZ_SEEDS=first:last` runs more of them."""

import os

import pytest

from funcarr import jit
from tests.compiler.programs import assert_agrees, random_program

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:150").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_native_code_agrees_with_numpy(seed):
    function, arguments = random_program(seed)
    assert_agrees(jit(function)(*arguments), jit(function, backend="numpy")(*arguments))
