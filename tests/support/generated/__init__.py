"""A model-based test of the engine.

`programs` makes a workflow from a seed, and says what a plain run of it gives. `workflows` runs it
durably. `trial` drives many at once through everything that can befall a run, and compares.
"""
