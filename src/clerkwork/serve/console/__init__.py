"""The console: pages where people answer, watch and ask why."""
