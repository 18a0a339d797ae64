"""Finds the scan in an op, however it is spelt: as a masked product, by chunks, or step by step."""
