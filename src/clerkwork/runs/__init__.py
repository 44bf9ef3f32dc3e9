"""The engine: replay a run's code against its journal, and do the steps that are left."""
