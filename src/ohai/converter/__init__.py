"""Makes `.ms` models from other formats. Importing this package does not import onnx."""
