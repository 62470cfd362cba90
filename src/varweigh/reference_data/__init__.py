"""Public data sets: their catalogue, installation, and presets for source settings."""
