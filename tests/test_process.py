"""What the library and the command do to the process that they run in."""

import os
import signal
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib
import pytest

from lscnet_jax.reporting import figures
from lscnet_jax.system import devices
from tests.support import SETTINGS, finish, launch

HOST_PROGRAM = """
import os, sys
import jax, numpy, lscnet_jax

opened = []
sys.addaudithook(lambda event, what: event == "ctypes.dlsym" and opened.append(what[1]))

def state():
    return dict(jax.config.values), os.environ.get("XLA_FLAGS")

before = state()
lscnet_jax.separate(numpy.ones((20, 8)), harmonic_length=3, percussive_length=3)
lscnet_jax.train(sys.argv[1], overrides=eval(sys.argv[2]), workdir="run", cache="cache")
assert lscnet_jax.Classifier.load("run", fold=1, cache="cache").predict(sys.argv[1])[0].label
settings, *rest = state()
assert before[0].items() <= settings.items() and list(before[1:]) == rest
assert "mallopt" not in opened and not os.path.exists("cache/compiled")
assert jax.device_count() == 1
"""
COMPILE = """
import lscnet_jax
lscnet_jax.tune_process("cache")
import jax
print(jax.jit(lambda x: x + 1)(1))
"""
GPU_OPTIONS = """
import lscnet_jax
lscnet_jax.tune_process("cache")
import jax, jaxlib.xla_client
print(jaxlib.xla_client.generate_pjrt_gpu_plugin_options().get("preallocate"))
"""
SWALLOW = """
import os, signal, sys, time
from lscnet_jax import cli

def interrupt():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(1)

class Garbage:
    def __del__(self):
        interrupt()

def destructor(_):
    Garbage()
    time.sleep(60)

def converted(_):
    try:
        interrupt()
    except BaseException:
        raise ImportError

def ignored(_):
    try:
        interrupt()
    except BaseException:
        time.sleep(60)

cli.run = globals()[sys.argv[1]]
cli.main()
"""


def python(*arguments):
    env = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "XLA_"))}
    env["JAX_PLATFORMS"] = "cpu"
    command = [sys.executable, "-c", *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=280)


def test_library_calls_leave_the_process_alone(sounds, own_workdir):
    done = python(HOST_PROGRAM, sounds, SETTINGS)
    assert done.returncode == 0, done.stderr


def test_a_cut_compiled_program_is_replaced():
    python(COMPILE)
    [path] = Path("cache/compiled").glob("*lambda*-cache")
    path.write_bytes(cut := path.read_bytes()[:100])
    done = python(COMPILE)
    assert done.stdout == "2\n" and "Warning" not in done.stderr
    assert len(path.read_bytes()) > len(cut)


def test_gpu_memory_is_taken_on_demand():
    assert python(GPU_OPTIONS).stdout == "False\n"


@pytest.mark.parametrize("name", ["XLA_PYTHON_CLIENT_PREALLOCATE", "XLA_CLIENT_MEM_FRACTION"])
def test_the_users_choice_of_gpu_memory_stands(monkeypatch, name):
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", environment := {name: "1"})
        devices._take_gpu_memory_on_demand()
    assert environment == {name: "1"}


def test_threads_that_draw_leave_matplotlib_and_warnings_alone():
    def draw(number):
        with figures.new_figure(1, 1) as figure:
            figure.suptitle("鳥")
            time.sleep(0.01 * number)
            return figures.encoded(figure, "svg")

    draw(0)
    before = dict.copy(matplotlib.rcParams), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert all("鳥</text>".encode() in svg for svg in pool.map(draw, range(4)))
    assert (dict.copy(matplotlib.rcParams), warnings.filters) == before


@pytest.mark.parametrize("place", ["destructor", "converted", "ignored"])
def test_ctrl_c_ends_the_command_even_where_it_is_swallowed(place):
    started = time.monotonic()
    done = python(SWALLOW, place)
    assert (done.returncode, done.stderr) == (130, "") and time.monotonic() - started < 50


def test_ctrl_c_during_the_imports_ends_the_job(sounds, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    job = launch("train", "--data", sounds)
    assert any("numpy" in line for line in job.stderr)
    job.send_signal(signal.SIGINT)
    messages = finish(job, 130)[1]
    assert "To resume" in messages and "Traceback" not in messages
