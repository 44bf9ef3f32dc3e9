"""Link described functions to code, and call them."""
