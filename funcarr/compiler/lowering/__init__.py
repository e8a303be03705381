"""From an array program to the loop IR, with a module for each kind of primitive."""
