"""Everything that writes or runs ONNX."""

import os

# ONNX Runtime reports on each model to its makers, unless told otherwise before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
