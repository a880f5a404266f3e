"""Errors, files, devices, weights, the cache and presets."""
