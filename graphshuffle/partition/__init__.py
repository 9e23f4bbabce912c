"""Assignment, the stages of the shuffle, and verification."""
