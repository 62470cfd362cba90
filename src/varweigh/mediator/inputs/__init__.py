"""Loading of a call's inputs, and of the sources that they contain."""
