"""Estimate and correct the uneven light of a microscope, a scanner or a lamp over a page."""
