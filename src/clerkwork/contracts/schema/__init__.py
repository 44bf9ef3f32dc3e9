"""JSON Schema: references, validators and what a schema says about each place."""
