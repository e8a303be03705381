"""From ONNX models to functions."""
