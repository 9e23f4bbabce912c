"""Builds each part from its routed edges, a block at a time. There is a writer for each format."""
