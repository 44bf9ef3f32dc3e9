"""The journal: append-only events, and the tables derived from them.

An operation is a plain function of a `Transaction`, so it is written once for every database.
"""
