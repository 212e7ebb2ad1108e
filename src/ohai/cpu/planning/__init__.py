"""From a graph and its inputs' sizes to a plan: templates, their filling, and the arena."""
