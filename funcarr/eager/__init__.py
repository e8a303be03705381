"""Running functions and programs on NumPy, with as little Python in between as may be."""
