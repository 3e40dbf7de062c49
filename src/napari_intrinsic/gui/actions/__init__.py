"""What each widget computes: a function from a selection and options to an outcome."""
