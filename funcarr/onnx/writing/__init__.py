"""From functions to ONNX models."""
