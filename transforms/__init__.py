"""Functions from programs to programs, control flow, and the transforms that users call."""

if __name__ != "funcarr.transforms":
    raise ImportError("import this package as `funcarr.transforms`, or it is loaded twice")
