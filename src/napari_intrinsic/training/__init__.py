"""Fitting models to examples."""
