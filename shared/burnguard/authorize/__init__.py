"""The doors for any action: intents from Python, `/v1/authorize` over HTTP, and the MCP proxy."""
