"""Events: the CloudEvents envelope, and payloads checked against a schema."""
