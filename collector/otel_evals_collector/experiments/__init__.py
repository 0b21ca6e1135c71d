"""Datasets and experiments."""
