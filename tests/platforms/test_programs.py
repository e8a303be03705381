"""The benchmark's programs, small enough for an emulator, against the NumPy back end."""

import numpy as np
import pytest

from benchmarks.programs import PROGRAMS
from benchmarks.race import check_agreement, load_library

# The length that replaces each long axis of a program's arguments. Most leave a ragged last vector.
SHRUNK = {
    "unary_chain_f32": {4_000_000: 40_003},
    "unary_chain_f64": {1_000_000: 20_003},
    "logistic_regression": {20_000: 2003},
    "layer_norm_softmax": {4096: 67},
    "large_mlp_step": {784: 98, 1024: 136, 256: 70},
    "clipped_example_gradients": {256: 19},
    "ode_fit": {5000: 23},
    "kalman_likelihood": {1000: 13},
    "gru_gradient": {200: 7},
    "pair_forces": {1500: 151},
    "gaussian_process": {600: 150},
    "gaussian_mixture": {5000: 203},
    "dense_hessian": {500: 101},
    "physics_informed_net": {1024: 131},
    "wave_inversion": {128: 37},
    "batched_newton": {100_000: 2003},
    "transformer_block": {512: 40},
}


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_program(program):
    lib, lengths = load_library("funcarr"), SHRUNK.get(program.__name__, {})
    function, args = program(lib, np.random.default_rng(0))
    args = lib.fa.tree.map(lambda x: x[tuple(slice(lengths.get(n)) for n in x.shape)].copy(), args)

    def results(backend):
        return map(np.asarray, lib.fa.tree.leaves(lib.fa.jit(function, backend=backend)(*args)))

    check_agreement(results("cpu"), results("numpy"))
