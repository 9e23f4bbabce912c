"""Files to arrays and back. Nothing here knows about ranks."""
