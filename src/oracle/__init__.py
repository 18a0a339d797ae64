"""The oracle: the one process that runs PyTorch.

It loads op files, draws inputs, keeps the expected outputs, compares, and times the baselines.
It never runs a candidate's code. docs/verification.md gives the rules that it applies.
"""
