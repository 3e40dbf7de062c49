"""Rendered scenes whose layers are known."""
