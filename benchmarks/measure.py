"""Timing contenders, each in a process of its own, in turns."""

import contextlib
import importlib.metadata
import itertools
import json
import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from lscnet_jax.system.workers import cores

ROOT = Path(__file__).parent.parent
OURS = "lscnet-jax"
_SECONDS = "seconds:"
_FAR_BEHIND = 1.2
_OURS_ALONE = ("OPENBLAS_", "MALLOC_", "XLA_", "JAX_", "PJRT_", "LSCNET_")


class Setup(NamedTuple):
    folder: Path
    """Scratch space, where made audio is kept from stage to stage."""
    scale: float
    repeats: int
    esc50: Path | None

    def count(self, full: int) -> int:
        return max(round(full * self.scale), 1)


class Timing(NamedTuple):
    seconds: float
    peak_mb: float
    """The most that the process and its children held at once."""
    output: str


Contender = Callable[[], Timing]


def _resident_mb(parent: psutil.Process) -> float:
    with contextlib.suppress(psutil.Error):
        return sum(p.memory_info().rss for p in [parent, *parent.children(recursive=True)]) / 2**20
    return 0


def _peers_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_OURS_ALONE)}


def whole_process(*arguments: Any, is_peer: bool = False) -> Timing:
    """Time a Python command from start to exit."""
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    environment = _peers_environment() if is_peer else None
    child = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)
    watched, peak_mb = psutil.Process(child.pid), 0.0
    while True:
        peak_mb = max(peak_mb, _resident_mb(watched))
        with contextlib.suppress(subprocess.TimeoutExpired):
            output = child.communicate(timeout=0.25)[0]
            break
    if child.returncode:
        raise RuntimeError(f"{command} exited with {child.returncode}")
    return Timing(time.perf_counter() - start, peak_mb, output)


def lscnet_command(*arguments: Any) -> list[Any]:
    return ["-m", "lscnet_jax", *arguments, "--quiet"]


def lscnet(*arguments: Any) -> Timing:
    return whole_process(*lscnet_command(*arguments))


def _program(function: str, arguments: Sequence[Any], use: str) -> tuple[str, bool]:
    """Code that hands the result of `module.function` to `use`, and whether it is a peer's."""
    module, name = function.rsplit(".", 1)
    plain = [str(each) if isinstance(each, Path) else each for each in arguments]
    tuning = "import lscnet_jax; lscnet_jax.tune_process(); " if module == "ours" else ""
    return f"{tuning}from benchmarks.{module} import {name}; {use}({name}(*{plain}))", not tuning


def call(function: str, *arguments: Any) -> Timing:
    """Call `module.function` in a new process. If it returns seconds, those are its time."""
    program, is_peer = _program(function, arguments, "print")
    timing = whole_process("-c", program, is_peer=is_peer)
    last = timing.output.splitlines()[-1]
    return timing if last == "None" else timing._replace(seconds=float(last))


def take_turns(work: Callable[[], Any]) -> None:
    """Do the work once to warm up, and again for each line of input."""
    for _ in itertools.chain(["warm-up"], sys.stdin):
        start = time.perf_counter()
        work()
        print(_SECONDS, time.perf_counter() - start, flush=True)


class Standby:
    """A contender that warms up once, in its own process. `module.function` returns its work."""

    def __init__(self, function: str, *arguments: Any) -> None:
        program, is_peer = _program(function, arguments, "take_turns")
        self._child = subprocess.Popen(
            [sys.executable, "-c", f"from benchmarks.measure import take_turns; {program}"],
            cwd=ROOT,
            env=_peers_environment() if is_peer else None,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def seconds(self) -> float:
        """Wait for the work in hand."""
        for line in self._child.stdout:
            if line.startswith(_SECONDS):
                return float(line.split()[-1])
        raise RuntimeError(f"{self._child.args} exited with {self._child.wait()}")

    def __call__(self) -> Timing:
        print(file=self._child.stdin, flush=True)
        return Timing(self.seconds(), _resident_mb(psutil.Process(self._child.pid)), "")

    def close(self) -> None:
        self._child.communicate()


@contextlib.contextmanager
def warmed_up(calls: Mapping[Any, Sequence[Any]]) -> Iterator[dict[Any, Standby]]:
    """Contenders by name, from a function and its arguments. They compile at the same time."""
    with contextlib.ExitStack() as stack:
        contenders = {
            name: stack.enter_context(contextlib.closing(Standby(*each)))
            for name, each in calls.items()
        }
        for contender in contenders.values():
            contender.seconds()
        yield contenders


def fastest(work: Callable[[], Any], repeats: int = 3) -> float:
    """The least time of some calls, after one that warms up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def race(
    case: str,
    contenders: Mapping[str, Contender],
    repeats: int,
    aside: Sequence[str] = (),
    **facts: Any,
) -> dict[str, Any]:
    """Ours against the fastest peer, each at its best of `repeats` turns.

    Those `aside` get one turn, and are no peers. A peer that is far behind another gets no more.
    """
    best = {name: run() for name, run in contenders.items()}
    peers = [name for name in contenders if name != OURS and name not in aside]
    for _ in range(repeats - 1):
        limit = _FAR_BEHIND * min(best[name].seconds for name in peers)
        for name in (OURS, *(name for name in peers if best[name].seconds < limit)):
            best[name] = min(best[name], contenders[name]())
    ours = best.pop(OURS)
    peer = min(peers, key=best.__getitem__)
    ratios = {name: timing.seconds / ours.seconds for name, timing in best.items()}
    summary = ", ".join(f"{ratio:.2f}x {name}" for name, ratio in ratios.items())
    print(f"{case}: {ours.seconds:.3g} s, {ours.peak_mb:.0f} MB; {summary}", file=sys.stderr)
    return {
        "case": case,
        "ratio": ratios[peer],
        "seconds": ours.seconds,
        "peer": peer,
        "peer_seconds": best[peer].seconds,
        "peak_mb": ours.peak_mb,
        "peer_peak_mb": best[peer].peak_mb,
        "ratios": ratios,
        **facts,
    }


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    return info.read_text() if info.exists() else ""


def has_bfloat16() -> bool:
    return bool(re.search(r"\b(avx512_bf16|amx_bf16|bf16)\b", _processor()))


def hardware() -> dict[str, Any]:
    name = re.search(r"model name\s*: (.*)", _processor())
    installed = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
    return {
        "processor": name[1] if name else platform.processor(),
        "bfloat16": has_bfloat16(),
        "cores": cores(),
        "python": platform.python_version(),
        **{
            name: installed.get(name)
            for name in ("jax", "torch", "onnxruntime", "librosa", "scipy")
        },
        **json.loads(whole_process("-c", _PROBE).output),
    }


_PROBE = """
import jax, json
from lscnet_jax.studies.estimates import matmul_flops
print(json.dumps({"device": jax.devices()[0].device_kind, "matmul_gflops": matmul_flops() / 1e9}))
"""
