"""Optional consumers of finished parts."""
