"""An HTTP client with rate limits, retries and secret redaction, independent of sources."""
