"""The loop IR, which lowering makes and the later passes change in place."""
