"""What the bridges to JAX and PyTorch share, and PyTorch's side of its own."""
