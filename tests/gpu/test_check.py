"""The command that checks a card."""

import pytest

from tests.gpu import __main__ as check


@pytest.fixture
def run(monkeypatch):
    def without(*missing):
        calls = []
        monkeypatch.setattr(check.importlib.util, "find_spec", lambda name: name not in missing)
        monkeypatch.setattr(check.subprocess, "call", lambda run, cwd, env: calls.append(env) or 0)
        return check.main(), calls

    return without


def test_every_part_runs_without_the_drivers_cache(run):
    status, calls = run()
    assert (status, [env["CUDA_CACHE_DISABLE"] for env in calls]) == (0, ["1"] * len(check.PARTS))


@pytest.mark.parametrize(("package", "parts"), [("optree", 0), ("jax", len(check.PARTS) - 1)])
def test_a_missing_package_is_named_first(run, capsys, package, parts):
    status, calls = run(package)
    assert (status, len(calls)) == (1, parts)
    assert capsys.readouterr().out.startswith(f"Missing packages: {package}\n")
