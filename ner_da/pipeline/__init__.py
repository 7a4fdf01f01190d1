"""Runs a recipe: run folder, reuse of finished stages, logging."""
