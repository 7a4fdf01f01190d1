"""Examples, readers, writers and the corpus catalogue. Nothing here loads torch."""
