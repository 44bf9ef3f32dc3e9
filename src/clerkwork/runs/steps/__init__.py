"""The kinds of step that a run can take."""
