"""A command replaces its own output files, and no others."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import lscnet_jax
from lscnet_jax import cli
from lscnet_jax.errors import StoreError
from lscnet_jax.reporting import figures
from lscnet_jax.store import outputs
from lscnet_jax.system.files import as_path
from tests.support import snapshot


@pytest.mark.parametrize(
    ("command", "pattern"),
    [
        ("embed --out out/e.npz", "e.npz"),
        ("predict --out out", "predicted.csv"),
        ("predict --out out --format json", "predicted.json"),
        ("predict --out out --timeline", "*"),
    ],
)
def test_a_rerun_works_until_somebody_elses_file_is_there(
    sounds, workdir, capsys, command, pattern
):
    argv = [*command.split(), str(sounds / "tone/tone00.wav"), "--model", str(workdir)]
    assert [cli.run(argv), cli.run(argv)] == [0, 0]
    paths = list(Path("out").glob(pattern))
    assert paths
    for path in paths:
        own = path.read_bytes()
        path.write_text("0.000000\t1.000000\tcorrected\n")
        before = snapshot("out")
        assert cli.run(argv) == 2 and f"{path.name} exists" in capsys.readouterr().err
        assert snapshot("out") == before
        path.write_bytes(own)


@pytest.mark.parametrize("names", [["x"], ["paths", "embeddings"], ["paths", "embeddings", "y"]])
def test_embed_refuses_other_arrays(names):
    np.savez("e.npz", **dict.fromkeys(names, np.arange(3)))
    with pytest.raises(StoreError, match=r"e\.npz exists"):
        lscnet_jax.embed("a.wav", out="e.npz")
    assert np.load("e.npz").files == names


@pytest.mark.parametrize("kind", ["png", "svg", "pdf", "jpg"])
def test_plot_tells_its_pictures_from_other_matplotlib_pictures(kind):
    with figures.new_figure(1, 1) as figure:
        Path(f"ours.{kind}").write_bytes(figures.encoded(figure, kind))
    outputs.refuse_foreign(as_path(f"ours.{kind}"), outputs.is_picture)
    Figure((1, 1)).savefig(f"theirs.{kind}")
    with pytest.raises(StoreError, match=f"theirs.{kind} exists"):
        lscnet_jax.plot("a.wav", f"theirs.{kind}")
