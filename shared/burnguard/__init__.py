"""burn: a local circuit breaker for coding agents."""
