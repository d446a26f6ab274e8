"""Rewrites of an ONNX graph, for speed or for a precision."""
