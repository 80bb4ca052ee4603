"""Everything that writes or runs ONNX."""
