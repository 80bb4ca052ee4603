"""Running an ONNX model: its inputs, its session and its worker process."""
