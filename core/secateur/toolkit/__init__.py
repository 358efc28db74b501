"""Helpers for those who write plugins. Import each module by name: only `kernels` loads Numba."""
