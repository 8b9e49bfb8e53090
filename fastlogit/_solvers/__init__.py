"""Minimisers. They see only what an objective offers."""
