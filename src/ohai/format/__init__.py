"""Reading and writing `.ms` files and their weight encodings; writing ONNX."""
