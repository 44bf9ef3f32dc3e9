"""The hub: it takes each machine's snapshots, and shows readers the fleet."""
