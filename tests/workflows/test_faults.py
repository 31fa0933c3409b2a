import errno
import glob
import json
import os
import resource
import shlex
import signal
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

from lscnet_jax import train
from lscnet_jax.errors import LscnetError, StoreError
from lscnet_jax.training.fold import Fold
from tests.support import (
    FLAGS,
    TINY,
    finish,
    flip_bit,
    has_checkpoint,
    launch,
    probabilities,
    snapshot,
    wait_for,
)

OFTEN = "--config.runtime.checkpoint_seconds=0"
pytestmark = pytest.mark.skipif(os.environ["JAX_PLATFORMS"] != "cpu", reason="bit for bit on a CPU")


def fold_files(workdir, fold="fold1"):
    names = ("weights", "probabilities")
    return [Path(workdir, "folds", fold, f"{name}.safetensors").read_bytes() for name in names]


def stop_after(monkeypatch, sounds, step, error=KeyboardInterrupt):
    """Start fold 1 in `w`, with a checkpoint after every call, and fail once past `step`."""
    record = Fold.record

    def failing(fold, scores):
        if fold.step >= step and error:
            raise error
        return record(fold, scores * (np.nan if fold.step >= step else 1))

    with monkeypatch.context() as patch:
        patch.setattr(Fold, "record", failing)
        train(sounds, TINY, overrides={"runtime.checkpoint_seconds": 0}, workdir="w", folds=[1])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_signal_saves_and_prints_the_command_that_resumes(workdir, sounds, number):
    job = launch("train", "--data", sounds, "--workdir", "w", "--folds", 1, OFTEN, *FLAGS)
    wait_for(lambda: has_checkpoint("w"), job)
    job.send_signal(number)
    command = shlex.split(finish(job, 128 + number)[1].splitlines()[-1])
    assert command == job.args
    if number == signal.SIGTERM:
        assert "Resuming fold1" in subprocess.run(command, capture_output=True, text=True).stderr
    else:
        train(sounds, TINY, workdir="w", folds=[1])
    assert fold_files("w") == fold_files(workdir)


def test_kills_at_each_stage_change_nothing(workdir, own_sounds):
    def exists(*patterns):  # A later sign too, in case the first is gone before we look.
        return any(map(glob.glob, patterns))

    stages = [
        lambda: exists("cache/shards/*/.parts/*/*", "w/run.json"),
        lambda: exists("w/folds/fold1/checkpoints/8*", "w/folds/fold2"),
        lambda: Path("w/folds/fold1/outcome.json").exists(),
        lambda: Path("w/predictions.csv").exists(),
    ]
    Path("cache").mkdir()
    Path("cache/compiled").symlink_to(Path(os.environ["LSCNET_CACHE"], "compiled"))
    for reached in stages:
        often = [OFTEN] if reached is stages[1] else []
        job = launch(
            "train",
            "--data",
            own_sounds,
            "--workdir",
            "w",
            "--cache",
            "cache",
            "--folds",
            "1,2",
            *often,
            *FLAGS,
        )
        wait_for(reached, job)
        job.kill()
        job.wait()
    train(own_sounds, TINY, workdir="w", cache="cache")
    assert Path("w/predictions.csv").read_bytes() == (workdir / "predictions.csv").read_bytes()


def test_a_damaged_checkpoint_falls_back_to_the_one_before(workdir, sounds, monkeypatch, caplog):
    with pytest.raises(KeyboardInterrupt):
        stop_after(monkeypatch, sounds, 16)
    newest = [path for path in Path("w/folds/fold1/checkpoints/16").rglob("*") if path.is_file()]
    flip_bit(max(newest, key=lambda path: path.stat().st_size))
    train(sounds, TINY, workdir="w", folds=[1])
    assert "is damaged" in caplog.text and "the one before, step 8" in caplog.text
    assert fold_files("w") == fold_files(workdir)


def test_a_damaged_finished_fold_is_made_again(workdir, own_workdir, sounds):
    flip_bit(own_workdir / "folds/fold1/weights.safetensors")
    train(sounds, TINY, workdir=own_workdir)
    assert fold_files(own_workdir) == fold_files(workdir)


def test_a_nan_loss_stops_the_run_and_keeps_the_last_good_checkpoint(workdir, sounds, monkeypatch):
    with pytest.raises(LscnetError, match=r"NaN .* at step 9.* step 8 is kept"):
        stop_after(monkeypatch, sounds, 8, error=None)
    train(sounds, TINY, workdir="w", folds=[1])
    assert fold_files("w") == fold_files(workdir)


def test_a_checkpoint_resumes_on_another_device_count(workdir, sounds, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        stop_after(monkeypatch, sounds, 32)
    job = launch("train", "--data", sounds, "--workdir", "w", "--folds", 1, *FLAGS, devices=1)
    assert "Resuming fold1 at step 32" in finish(job)[1]
    assert json.loads(Path("w/results.json").read_text())["devices"]["count"] == 1
    np.testing.assert_allclose(raw("w"), raw(workdir), atol=1e-3)


def raw(workdir):
    from safetensors.numpy import load

    return load(fold_files(workdir)[1])["test.probabilities"]


@pytest.mark.filterwarnings("ignore:os.fork")
def test_a_full_disk_is_a_clear_error_and_earlier_work_is_whole(workdir, sounds, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        stop_after(monkeypatch, sounds, 8)
    before = snapshot("w")
    job = launch(
        *("train", "--data", sounds, "--workdir", "w", "--folds", 1, *FLAGS),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    message = finish(job, 2)[1]
    # TensorStore's abandoned writes may print a complaint of their own beside ours.
    assert "error: Cannot write a checkpoint" in message and "lscnet_jax/" not in message
    assert before.items() <= snapshot("w").items()
    train(sounds, TINY, workdir="w", folds=[1])
    assert fold_files("w") == fold_files(workdir)


def test_a_read_only_folder_is_a_clear_error(own_workdir, sounds, monkeypatch):
    def refuse(*_):  # Permissions do not stop root, whom tests may run as.
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    before = snapshot(own_workdir)
    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(StoreError, match=r"Cannot write .*Read-only"):
        train(sounds, TINY, workdir=own_workdir)
    assert snapshot(own_workdir) == before


def test_a_job_array_with_overlapping_folds_merges_into_one_result(workdir, own_sounds):
    common = ("train", "--data", own_sounds, "--workdir", "w", *FLAGS)
    for job in [launch(*common, "--folds", folds) for folds in ("1,2,3", "1,4,5")]:
        finish(job)
    assert json.loads(Path("w/results.json").read_text())["complete"]
    np.testing.assert_array_equal(probabilities("w"), probabilities(workdir))


@pytest.mark.parametrize("name", ["run.json", "folds/fold1/outcome.json"])
def test_a_run_from_a_newer_release_is_refused_by_version(own_workdir, sounds, name):
    path = own_workdir / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 7}))
    with pytest.raises(StoreError, match="version 7, from a newer release"):
        train(sounds, TINY, workdir=own_workdir)


def two_hosts(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    common = (*arguments, "--coordinator", address, "--hosts", 2)
    return [launch(*common, "--host-index", index, devices=2) for index in range(2)]


def test_two_hosts_match_one_and_resume_after_one_is_killed(own_sounds):
    settings = {"train.epochs": 3, "train.learning_rate": 1e-4}
    train(own_sounds, TINY, overrides=settings, workdir="alone", folds=[1], cache="other")
    flags = [*FLAGS, *(f"--config.{name}={value}" for name, value in settings.items())]
    command = ("train", "--data", own_sounds, "--workdir", "w", "--folds", 1, OFTEN, *flags)
    first, second = two_hosts(*command)
    wait_for(lambda: has_checkpoint("w"), first)
    second.kill()
    assert first.wait(200) != 0

    (out, messages), (other_out, _) = map(finish, two_hosts(*command))
    assert "Resuming fold1" in messages and "Report:" in out and "Report:" not in other_out
    devices = json.loads(Path("w/results.json").read_text())["devices"]
    assert (devices["hosts"], devices["count"]) == (2, 4)
    assert not json.loads(Path("w/folds/fold1/outcome.json").read_text())["facts"]["streamed"]
    np.testing.assert_allclose(raw("w"), raw("alone"), atol=1e-3)
