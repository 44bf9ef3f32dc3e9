"""The protocols of chat front ends: the AI SDK's UI message stream, and AG-UI."""
