"""Writing LLVM IR as text, for every target."""
