"""The configuration, and the sources that it opens."""
