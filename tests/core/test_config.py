"""The lines with which JAX programs start."""

import pytest

import funcarr
from funcarr import config
from funcarr.experimental import io_callback
from tests.checks import refused


def test_fixed_options_take_only_what_funcarr_does():
    config.update("jax_enable_x64", True)
    config.update("jax_platforms", funcarr.default_backend())
    assert funcarr.local_device_count() == len(funcarr.local_devices()) == 1
    with refused(ValueError, "where its arrays are"):
        config.update("jax_platforms", "tpu")
    with refused(AttributeError, "jax_nothing", "debug_nans"):
        config.update("jax_nothing", True)


def test_a_switch_holds_until_it_is_set_again():
    config.update("jax_debug_nans", True)
    try:
        with pytest.raises(FloatingPointError):
            funcarr.jit(funcarr.numpy.log)(-1.0)
    finally:
        config.update("jax_debug_nans", False)
    assert funcarr.numpy.isnan(funcarr.numpy.log(-1.0))


def test_names_that_jax_programs_import():
    assert funcarr.__version__[0].isdigit()
    assert io_callback is funcarr.io_callback
    with pytest.raises(funcarr.errors.TracerBoolConversionError):
        funcarr.jit(bool)(1.0)
