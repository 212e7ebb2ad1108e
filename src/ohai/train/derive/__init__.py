"""Derives a training model from an inference one: the loss, the gradients and the updates."""
