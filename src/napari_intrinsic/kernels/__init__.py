"""Loops compiled by numba. They write into their arguments and never validate."""
