"""Functions from examples to examples."""
