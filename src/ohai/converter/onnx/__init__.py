"""What is particular to ONNX as a source: reading it, running it, and a rule for each operator."""
