"""The forward-chaining engine on polars frames."""
