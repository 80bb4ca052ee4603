"""Timing a model in ONNX Runtime: as a whole, layer by layer, and over a sweep of sizes."""
