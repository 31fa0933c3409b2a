"""The process and its machine: tuning, hosts, workers, files and progress."""
