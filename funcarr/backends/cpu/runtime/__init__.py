"""What generated code needs while it runs: its entry from Python, memory and threads."""
