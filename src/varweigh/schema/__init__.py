"""The mediated schema: the data models shared by sources, rules and outputs."""
