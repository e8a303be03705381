"""Loops and branches: primitives that hold programs, with their rules."""
