"""Stand-ins for the scripts of DGL's partitioning pipeline, with the same names and flags."""
