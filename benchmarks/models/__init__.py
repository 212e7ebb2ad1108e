"""The models that are measured, made from seeds."""
