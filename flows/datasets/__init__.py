"""Immutable sets of tracks, their splits, and their export."""
