"""The LightningDataModules, tokenising and packing."""
