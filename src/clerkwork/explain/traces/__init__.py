"""Model calls that another framework recorded."""
