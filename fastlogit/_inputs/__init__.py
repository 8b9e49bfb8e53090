"""Turns what users pass into the few forms that kernels take, with every input error message."""
