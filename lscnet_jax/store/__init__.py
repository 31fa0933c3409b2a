"""Formats on disk, a module each. Every file is written whole or not at all."""
