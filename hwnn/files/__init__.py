"""Saved models, tables, ONNX and graphs."""
