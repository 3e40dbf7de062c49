"""The public jobs, one to a file."""
