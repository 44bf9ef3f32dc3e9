"""The HTTP API: parse a request, call the library, and reply with JSON."""
