"""Rewrites that give the many spellings of one computation one form."""
