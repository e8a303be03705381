"""Expressions on single numbers, from which the code for every target is generated."""
