"""Builds from source: one mechanism, a recipe per project, and one build for all hosts that can share it."""
