"""Loading, saving, running and exporting a tagger."""
