"""Rule evaluation, scoring and construction of the ranked table."""
