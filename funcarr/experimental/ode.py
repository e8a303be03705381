"""`funcarr.scipy.integrate.odeint`, where JAX has it."""

from funcarr.scipy.integrate import odeint

__all__ = ["odeint"]
