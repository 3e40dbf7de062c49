"""From constraints to an image, by weighted least squares."""
