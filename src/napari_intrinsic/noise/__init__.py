"""Measuring the noise of a plane, and removing it."""
