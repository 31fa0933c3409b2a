"""The jobs that users ask for: the Python API, which the command line only forwards to."""
