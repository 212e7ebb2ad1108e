"""TensorFlow Lite as a source. Nothing here needs the onnx package, or LiteRT but to verify."""
