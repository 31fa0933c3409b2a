"""From files and arrays to mono samples."""
