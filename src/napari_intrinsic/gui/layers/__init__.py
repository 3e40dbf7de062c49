"""From napari layers to arrays, and from arrays to layers that lie on their source."""
