"""These tests compare with onnxruntime, which has no wheels for Python 3.15."""

import sys

if sys.version_info >= (3, 15):
    collect_ignore_glob = ["test_*.py"]
