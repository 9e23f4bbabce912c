"""Checks an output against its input. It shares the readers with the shuffle, and none of its routing."""
