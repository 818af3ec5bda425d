"""The breaker, run over the user's own transcripts: `turns` reads one, `events` tells them as a door would have."""
