"""Replaying a dataset through a task, scoring it, and comparing runs."""
