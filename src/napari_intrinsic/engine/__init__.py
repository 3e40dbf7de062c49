"""Features, mixtures of experts and cascades, and the constraints that they predict."""
