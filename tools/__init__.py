"""Tools for developing ohai. They are not installed."""
