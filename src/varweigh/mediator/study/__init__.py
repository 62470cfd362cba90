"""The study stage: what the user brought, applied after the partitions are scored."""
