"""Variants of the settings, trained over folds and seeds and compared clip by clip."""
