"""lscnet-jax beside librosa, SciPy and PyTorch on the same work. See docs/performance.md."""
