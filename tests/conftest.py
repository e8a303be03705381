"""Fixtures that all tests share, and the cases that are known to fail."""

import pytest

import funcarr

NOT_BUILT = {
    "test_custom_vjp_may_close_over_a_batched_value": (AttributeError, "there is no custom_vjp"),
    "test_reverse_mode_goes_through_while_loop": (
        NotImplementedError,
        "while_loop is forward only",
    ),
}


def pytest_collection_modifyitems(items):
    for item in items:
        if known := NOT_BUILT.get(getattr(item, "originalname", None)):
            item.add_marker(pytest.mark.xfail(raises=known[0], reason=known[1], strict=True))


@pytest.fixture(params=["eager", "jit"])
def run(request):
    """Runs a test twice: with functions as they are, and compiled."""
    return funcarr.jit if request.param == "jit" else lambda f: f
