"""Kernels that are written in Python, compiled by LLVM for this processor, and called by XLA."""
