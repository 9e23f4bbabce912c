"""Describes finished parts: their sizes, their balance, and the traffic between them."""
