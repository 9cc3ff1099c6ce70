"""Model bundles, and running them in ONNX Runtime."""
