"""Local rewrites that make a normalised graph quicker, a module per kind."""
