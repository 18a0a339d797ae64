"""Learns from dry runs of an op what its export must know: the manifest's `interface`."""
