"""The alternative engine on durable-rules."""
