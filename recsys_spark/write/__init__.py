"""Frames to outputs."""
