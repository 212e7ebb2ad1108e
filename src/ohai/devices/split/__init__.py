"""Splitting a model between a device and the CPU."""
