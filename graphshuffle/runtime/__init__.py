"""Launchers, capped collectives, the memory budget, spill files, progress and profiles."""
