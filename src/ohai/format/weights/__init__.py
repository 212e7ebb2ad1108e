"""How weights are stored: their encodings, and the external file."""
