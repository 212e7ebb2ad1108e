"""The flags and configuration files of MindSpore Lite's own tools."""
