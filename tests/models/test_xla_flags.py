"""The flags that `tune_process` adds, in a new process, since XLA reads them once."""

import os
import subprocess
import sys
from pathlib import Path

import lscnet_jax

SCRIPT = """
import lscnet_jax
lscnet_jax.tune_process()
import jax, os
print(len(jax.devices("cpu")), os.environ["XLA_FLAGS"])
"""


def test_xla_accepts_our_flags_and_the_users_stand():
    own = ["--xla_cpu_prefer_vector_width=128", "--xla_force_host_platform_device_count=3"]
    env = {name: value for name, value in os.environ.items() if name != "JAX_NUM_CPU_DEVICES"}
    env |= {"XLA_FLAGS": " ".join(own), "PYTHONPATH": str(Path(lscnet_jax.__file__).parents[1])}
    count, *flags = (
        subprocess.check_output([sys.executable, "-c", SCRIPT], env=env).decode().split()
    )
    assert count == "3"
    assert flags[:2] == own
    assert sum("vector_width" in flag for flag in flags) == 1
