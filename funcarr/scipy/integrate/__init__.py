"""Integrals of samples, and solutions of ordinary differential equations."""

from funcarr.eager.precision import follow_precision
from funcarr.numpy.analysis.differences import trapezoid
from funcarr.scipy.integrate.ivp import solve_ivp
from funcarr.scipy.integrate.ode import odeint

__all__ = ["odeint", "solve_ivp", "trapezoid"]


follow_precision(__name__)
