"""The signals of an association study, their posteriors and their genes."""
