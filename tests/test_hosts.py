"""What hosts settle between them. Whole jobs on two hosts are in `workflows/test_faults.py`."""

import os
import socket
import subprocess
import sys

import pytest

from lscnet_jax import prepare
from lscnet_jax.store.run import Run
from lscnet_jax.system import hosts
from lscnet_jax.training.feed import Feed
from tests.support import TINY, finish

JOIN = """
import os, sys
import jax, lscnet_jax, numpy
from jax._src import distributed
from lscnet_jax.system import hosts

def connections():
    return len(distributed.global_state.client.key_value_dir_get_bytes("cpu:gloo"))

lscnet_jax.tune_process("cache")
jax.default_backend = lambda: "gpu"
hosts.join(sys.argv[1], 2, int(sys.argv[2]))
on_joining = connections()
assert hosts.exchange(hosts.index()) == [0, 1]
jax.block_until_ready(jax.pmap(lambda x: jax.lax.psum(x, "all"), "all")(numpy.ones((2, 3))))
assert connections() == on_joining > 0, "a late host would miss Gloo's deadline"
assert not os.path.exists("cache/compiled") or not os.listdir("cache/compiled")
"""


def test_hosts_connect_on_joining_and_on_gpus_keep_no_programs():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        command = [sys.executable, "-c", JOIN, f"127.0.0.1:{probe.getsockname()[1]}"]
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    jobs = [subprocess.Popen([*command, index], env=env, **pipes) for index in "01"]
    try:
        for job in jobs:
            finish(job)
    finally:
        jobs[1].kill()


@pytest.mark.parametrize("other_streams", [False, True])
def test_all_hosts_stream_if_one_must(sounds, monkeypatch, other_streams):
    shards = prepare(sounds, TINY)
    monkeypatch.setattr(hosts, "exchange", lambda own: [own, other_streams])
    assert Feed(Run.on(shards, TINY, "unused"), shards).streams == other_streams
