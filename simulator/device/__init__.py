"""The description of a device, and its presets."""
