"""The devices that come with ohai. Each module's `devices` is an entry point."""
