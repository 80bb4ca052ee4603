"""JSON specs. Each layer is a macro that lowers to ONNX operators, and has no counting code."""
