"""Helpers for those who write plugins."""
