"""Run the breaker over the user's past sessions. `turns` reads a transcript, and `events` makes events of them all."""
