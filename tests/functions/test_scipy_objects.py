"""Interpolators, density estimates and rotations, against SciPy's."""

import itertools

import numpy as np
import pytest
import scipy.interpolate
import scipy.spatial.transform
import scipy.stats
from numpy.testing import assert_allclose

import funcarr.numpy as fnp
from funcarr import grad, hessian, jacfwd, jit, random, vmap
from funcarr.scipy import distances
from funcarr.scipy.interpolate import RegularGridInterpolator
from funcarr.scipy.spatial.transform import Rotation, Slerp
from funcarr.scipy.stats import gaussian_kde
from funcarr.test_util import check_grads
from tests.checks import close, refused
from tests.functions.table import uniform

Theirs = scipy.spatial.transform.Rotation
GRID, VALUES = (np.array([-1.5, -1, 0.5, 1.5]), np.array([2.0, 0, -1])), uniform(4, 3, 2)
POINTS = np.vstack([uniform(12, 2), [[-1.5, 2], [-0.25, 1], [np.nan, 0]]])
SAMPLE, WEIGHTS = uniform(2, 9), uniform(9, low=0.1)
QUATERNIONS = np.vstack([uniform(5, 4), np.eye(4), -np.eye(4)])
SEQUENCES = ["".join(s) for s in itertools.product("xyz", repeat=3) if s[0] != s[1] != s[2]]


@pytest.mark.parametrize("method", ["linear", "nearest"])
@pytest.mark.parametrize("fill", [7.0, None])
def test_interpolation_on_a_grid(run, method, fill):
    arguments = GRID, VALUES, method, False, fill
    found = run(lambda f, x: f(x))(RegularGridInterpolator(*arguments), POINTS)
    close(found, scipy.interpolate.RegularGridInterpolator(*arguments)(POINTS))


def test_an_interpolator_under_transforms():
    f = lambda grid, values, x, y: RegularGridInterpolator(grid, values, fill_value=None)((x, y))
    check_grads(f, (GRID, VALUES, *POINTS[:5].T), 1)
    close(vmap(f, (None, None, 0, 0))(GRID, VALUES, *POINTS.T), f(GRID, VALUES, *POINTS.T))
    close(RegularGridInterpolator([[1.0]], [5.0])([1.0, 2.0]), [5, np.nan])


def test_what_an_interpolator_refuses(run):
    with pytest.raises(ValueError, match="outside the grid"):
        run(RegularGridInterpolator(GRID, VALUES, bounds_error=True).__call__)(POINTS[:12])
    with pytest.raises(ValueError, match="rise or fall"):
        run(lambda x: RegularGridInterpolator([x], x)(0.5))(np.array([0.0, 2, 1]))
    with refused(ValueError, "(3, 4)"):
        RegularGridInterpolator(GRID[::-1], VALUES)


@pytest.mark.parametrize("bandwidth", [None, "silverman", 0.3, lambda kde: 1 / kde.neff])
def test_density_estimates(bandwidth):
    def results(kind):
        kde, line = kind(SAMPLE, bandwidth, WEIGHTS), kind(SAMPLE[0] + 1e6, bandwidth)
        return (
            kde(POINTS[:4].T), kde.logpdf([90.0, 0.0]), kde.inv_cov,
            kde.integrate_gaussian([0.0, 1.0], np.eye(2)), kde.integrate_kde(kind(POINTS[:6].T)),
            line.pdf(1e6), line.integrate_box_1d(1e6, 1e6 + 1),
        )  # fmt: skip

    close(results(gaussian_kde), results(scipy.stats.gaussian_kde), 1e-8)


def test_a_density_estimate_under_transforms(monkeypatch):
    f = lambda sample, x: gaussian_kde(sample).logpdf(x)
    wanted = scipy.stats.gaussian_kde(SAMPLE).logpdf(POINTS[:5].T)
    monkeypatch.setattr(distances, "_PAIRS_AT_ONCE", 40)
    close(jit(vmap(f, (None, 0)))(SAMPLE, POINTS[:5])[:, 0], wanted)
    close(jit(gaussian_kde.logpdf)(gaussian_kde(SAMPLE), POINTS[:5].T), wanted)
    check_grads(f, (SAMPLE, POINTS[:5].T), 1)
    assert f(np.float32(SAMPLE), np.float32([0, 0])).dtype == np.float32


def test_draws_from_a_density_estimate():
    kde = gaussian_kde(SAMPLE, weights=WEIGHTS)
    draws = kde.resample(random.key(0), (50, 200))
    assert draws.shape == (2, 50, 200)
    spread = np.cov(SAMPLE, aweights=WEIGHTS, bias=True) + kde.covariance
    assert_allclose(np.cov(draws.reshape(2, -1)), spread, atol=0.1)


def test_rotations(run):
    def results(kind, q):
        r, v = kind.from_quat(q), q[:, :3]
        made = (
            kind.from_matrix(r.as_matrix()), kind.from_rotvec(v, degrees=True), kind.from_mrp(v),
            kind.from_rotvec(v / 999), kind.from_quat(q, scalar_first=True), r * r[0].inv(),
            r[:5].mean(WEIGHTS[:5]), kind.concatenate([r[0], r[2:4], kind.identity(2)]),
        )  # fmt: skip
        return (
            r.as_rotvec(), made[3].as_rotvec(), r.as_mrp(), r.magnitude(), r.apply(v[::-1]),
            r[1].apply(v, inverse=True), r.as_quat(canonical=True, scalar_first=True),
            *(x.as_matrix() for x in made),
        )  # fmt: skip

    found = run(lambda q: results(Rotation, q))(QUATERNIONS)
    for got, want in zip(found, results(Theirs, QUATERNIONS), strict=True):
        assert_allclose(got, want, 1e-12, 1e-14, strict=True)


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@pytest.mark.parametrize("seq", SEQUENCES + [s.upper() for s in SEQUENCES])
def test_angles_of_euler(seq):
    locked = [0, np.pi] if seq[0] == seq[2] else [-np.pi / 2, np.pi / 2]
    angles = np.vstack([uniform(6, 3, low=-3, high=3), *([0.4, x, 2.9] for x in locked)])
    ours, theirs = Rotation.from_euler(seq, angles), Theirs.from_euler(seq, angles)
    assert_allclose(ours.as_quat(), theirs.as_quat(), atol=1e-14)
    assert_allclose(ours.as_euler(seq, degrees=True), theirs.as_euler(seq, degrees=True), atol=1e-9)


def test_no_rotation_has_its_true_derivatives():
    close(jacfwd(lambda v: Rotation.from_rotvec(v).as_rotvec())(np.zeros(3)), np.eye(3))
    trace = lambda v: fnp.trace(Rotation.from_rotvec(v).as_matrix())  # 1 + 2 cos |v|
    close((grad(trace)(np.zeros(3)), hessian(trace)(np.zeros(3))), (np.zeros(3), -2 * np.eye(3)))


def test_slerp():
    times, asked, q = np.array([0.0, 1, 3]), np.array([0, 0.3, 1, 2.5, 3]), QUATERNIONS[:3]
    wanted = scipy.spatial.transform.Slerp(times, Theirs.from_quat(q))(asked).as_matrix()
    slerp = Slerp.init(times, Rotation.from_quat(q))
    close(jit(vmap(Slerp.__call__, (None, 0)))(slerp, asked).as_matrix(), wanted)
    with refused(ValueError, "must rise"):
        Slerp(times[::-1], Rotation.from_quat(q))
    with refused(ValueError, "repeats an axis"):
        Rotation.from_euler("xxy", [1, 2, 3])
