"""Split an image into shading, albedo and noise."""
