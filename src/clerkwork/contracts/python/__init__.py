"""Python types and signatures as contracts."""
