"""Put questions and contracts into words."""
