"""Running a stored model, with ONNX Runtime and without torch."""
