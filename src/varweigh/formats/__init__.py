"""Input parsers and output writers."""
