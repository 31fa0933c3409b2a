import os

# Before JAX is imported. Child processes inherit these.
os.environ |= {
    "JAX_NUM_CPU_DEVICES": "4",
    "JAX_NUMPY_RANK_PROMOTION": "raise",
    "NO_GCE_CHECK": "true",
    "GCSFS_NO_TELEMETRY": "1",
}
os.environ.setdefault("JAX_PLATFORMS", "cpu")

import shutil

import hypothesis
import pytest
from filelock import FileLock

import lscnet_jax
from lscnet_jax.system.progress import log
from tests import support

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def shared(tmp_path_factory):
    """A folder that all workers share, with the cache of compiled programs in it."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["LSCNET_CACHE"] = str(base / "cache")
    lscnet_jax.tune_process()
    return base


@pytest.fixture(autouse=True)
def _own_folder_and_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log.handlers, log.propagate = [], True


@pytest.fixture(scope="session")
def sounds(shared):
    """Three easy classes in folders, 15 clips each. Tests that change it use `own_sounds`."""
    with FileLock(shared / "sounds.lock"):
        if not (shared / "sounds").exists():
            support.write_classes(shared / "sounds")
    return shared / "sounds"


@pytest.fixture
def own_sounds(sounds, tmp_path):
    return shutil.copytree(sounds, tmp_path / "own")


@pytest.fixture(scope="session")
def workdir(shared, sounds):
    """A finished cross-validation of `sounds`. Tests that change it use `own_workdir`."""
    with FileLock(shared / "workdir.lock"):
        if not (shared / "workdir" / "results.json").exists():
            lscnet_jax.train(sounds, support.TINY, workdir=shared / "workdir")
    return shared / "workdir"


@pytest.fixture
def own_workdir(workdir, tmp_path):
    return shutil.copytree(workdir, tmp_path / "run")
