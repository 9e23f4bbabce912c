"""Numbering by prefix sums, and the distributed lookup service."""
