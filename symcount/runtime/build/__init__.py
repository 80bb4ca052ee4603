"""Writing a network as a runnable ONNX model with seeded weights."""
