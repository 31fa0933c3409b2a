"""Kernels tuned for XLA on a CPU. `models.kernels` chooses them, and holds their references."""
