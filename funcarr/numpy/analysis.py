"""Sorting, statistics, polynomials and the other functions that build on the basic ones."""

__all__: list[str] = []
