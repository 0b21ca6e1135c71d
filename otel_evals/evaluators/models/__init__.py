"""Evaluators that run a model from a hub or a folder. They need the `models` extra."""
