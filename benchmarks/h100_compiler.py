"""XLA's compiler for an H100 that is not there, and what its programs would launch."""

import importlib.metadata
import os
import re
from typing import Any, NamedTuple

_KIB = 2**10
# The SXM card with 80 GB. Limits are those of compute capability 9.0.
_CARD = {
    "platform_name": '"CUDA"',
    "device_description_str": '"H100 SXM"',
    "runtime_version": {"major": 12, "minor": 9},
    "dnn_version_info": {"major": 9, "minor": 8},
    "gpu_device_info": {
        "cuda_compute_capability": {"major": 9, "minor": 0},
        "core_count": 132,
        "fpus_per_core": 128,
        "clock_rate_ghz": 1.98,
        "device_memory_size": 80 * 10**9,
        "memory_bandwidth": 3350 * 10**9,
        "l2_cache_size": 50 * _KIB**2,
        "shared_memory_per_core": 228 * _KIB,
        "shared_memory_per_block": 48 * _KIB,
        "shared_memory_per_block_optin": 227 * _KIB,
        "registers_per_core_limit": 64 * _KIB,
        "registers_per_block_limit": 64 * _KIB,
        "threads_per_warp": 32,
        "threads_per_block_limit": 1024,
        "threads_per_core_limit": 2048,
        "block_dim_limit_x": 2**31 - 1,
        "block_dim_limit_y": 2**16 - 1,
        "block_dim_limit_z": 2**16 - 1,
    },
}
_COMPUTATION = re.compile(r"^(?:ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", re.M | re.S)
_OPERATION = re.compile(r" = .*? ([a-z][a-z-]*)\(")
_CONTROL = ("while", "conditional", "call")
_LAUNCHES = ("fusion", "custom-call", "copy", "sort")


class Cost(NamedTuple):
    kernels: int
    """With the body of each loop counted once. A call to cuDNN or cuBLAS counts as one."""
    convolutions: int
    gradient_convolutions: int
    """Those that use cuDNN's kernels for gradients."""
    grouped_convolutions: int
    memory_mb: float
    """Arguments, results and scratch space, without what cuDNN's autotuning would add."""


def _as_text(fields: dict[str, Any]) -> str:
    return " ".join(
        f"{name} {{ {_as_text(value)} }}" if isinstance(value, dict) else f"{name}: {value}"
        for name, value in fields.items()
    )


def absent_h100() -> list[Any]:
    """Devices that JAX can compile for, and not run on. Call it before JAX computes anything."""
    toolkit = importlib.metadata.distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia")
    # Autotuning times its candidates on the card.
    flags = f"--xla_gpu_autotune_level=0 --xla_gpu_cuda_data_dir={toolkit}/cuda_nvcc"
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {flags}".strip()

    import jax
    from jax.experimental import topologies

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1)
    return topologies.get_topology_desc(
        platform="cuda", target_config=_as_text(_CARD), topology="1x1x1"
    ).devices


def launches(hlo: str) -> list[str]:
    """The instructions of an optimised program that each launch a kernel."""
    bodies = dict(_COMPUTATION.findall(hlo))

    def within(name: str) -> list[str]:
        found = []
        for line in bodies[name].splitlines():
            operation = match[1] if (match := _OPERATION.search(line)) else None
            if operation in _LAUNCHES:
                found.append(line)
            elif operation in _CONTROL:
                called = [each for each in re.findall(r"%([\w.-]+)", line) if each in bodies]
                found += [launch for each in called for launch in within(each)]
        return found

    return within(re.findall(r"^ENTRY %(\S+)", hlo, re.M)[0])


def cost_of(compiled: Any) -> Cost:
    hlo, memory = compiled.as_text(), compiled.memory_analysis()
    # A convolution is a call to cuDNN, or lies in a fusion that cuDNN runs.
    convolutions = re.findall(r"^.*(?:__cudnn\$conv| convolution\().*$", hlo, re.M)
    marks = (r"convBackward|convolution_kind=[dw]grad", r"_group_count=")
    counts = (sum(bool(re.search(mark, line)) for line in convolutions) for mark in marks)
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    memory_mb = (held + memory.temp_size_in_bytes) / 2**20
    return Cost(len(launches(hlo)), len(convolutions), *counts, memory_mb)
