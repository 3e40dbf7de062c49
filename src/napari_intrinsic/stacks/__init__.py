"""The one place that knows about axes, dtypes, masks, alpha, tiles and dask.

A `Stack` is a checked image with named axes, and a `Driver` runs functions on its planes. To
them a plane is float32 ``(C, H, W)`` with one or three colours, and ``valid`` is bool ``(H, W)``.
"""
