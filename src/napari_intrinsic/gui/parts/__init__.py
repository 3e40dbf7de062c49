"""The Qt parts that the widgets share."""
