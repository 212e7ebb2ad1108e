"""Control flow: which graphs a run takes, and the calls that no plan holds."""
