"""Photometric stereo: the shape of a surface, from photographs under several lamps."""
