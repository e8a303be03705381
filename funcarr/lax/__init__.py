"""Control flow, and operations that are closer to the primitives than NumPy's."""

from funcarr.lax.control_flow import *
