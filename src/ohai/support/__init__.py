"""Helpers that know nothing of models. None imports numpy."""
