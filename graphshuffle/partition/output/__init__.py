"""The output folder: claiming it, staging parts, remembering finished work, and publishing."""
