"""Traces an op to the graph of docs/graph.md. `tracing.trace_op` is the way in."""
