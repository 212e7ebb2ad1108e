"""The Python API, on which the C API, training and the command line are built."""
