"""HTML reports and figures of a result, independent of any web framework."""
