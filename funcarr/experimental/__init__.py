"""Other places from which JAX programs import funcarr's functions."""
