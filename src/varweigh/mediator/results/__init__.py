"""The result of a ranking, with its explanations, comparisons and exports."""
