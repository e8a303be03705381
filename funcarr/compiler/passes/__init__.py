"""Rewrites: of the array program before lowering, and of the loop IR after it."""
