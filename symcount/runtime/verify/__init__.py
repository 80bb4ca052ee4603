"""Checking a model in ONNX Runtime. Each module here makes one family of findings."""
