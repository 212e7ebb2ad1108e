"""Published models with their real weights, which export.py downloads."""
