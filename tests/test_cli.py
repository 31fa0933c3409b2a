import html.parser
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lscnet_jax import cli
from tests.support import CLASSES, FLAGS, RATE, read_csv, sound, write

ROOT = Path(__file__).parent.parent
WATCHED = """
import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print("NETWORK", arguments, file=sys.stderr)
        raise OSError("no network")
sys.addaudithook(watch)
from lscnet_jax import cli
try:
    cli.run(sys.argv[1:])
finally:
    print("MODULES", *sys.modules, file=sys.stderr)
"""


@pytest.fixture
def lscnet(capsys):
    def run(*arguments, status=0):
        found = cli.run(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert found == status, err
        return out, err

    return run


def watched(*arguments):
    command = [sys.executable, "-c", WATCHED, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "NETWORK" not in done.stderr
    return done.stdout, done.stderr.rpartition("MODULES")[2].split()


def test_help_and_a_cached_prepare_load_no_jax(sounds, workdir):
    for command in (["--help"], ["prepare", "--data", sounds, *FLAGS]):
        out, modules = watched(*command)
        assert out and "jax" not in modules


def test_a_local_run_opens_no_connection_and_needs_no_tensorflow(sounds, workdir, monkeypatch):
    for name in ("NO_GCE_CHECK", "GCSFS_NO_TELEMETRY"):
        monkeypatch.delenv(name)
    out, modules = watched("train", "--data", sounds, "--folds", 1, *FLAGS)
    assert "Report:" in out and "tensorflow" not in modules


@pytest.mark.parametrize("script", ["train.py", "evaluate.py", "data_prep/prepare.py"])
def test_scripts_forward_to_their_commands(script):
    out = subprocess.check_output([sys.executable, ROOT / script, "--help"], text=True)
    assert out.startswith(f"usage: lscnet {Path(script).stem}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train --config.train.epoch=3", "Did you mean train.epochs?"),
        ("train --config.train.epochs three", "whole number"),
        ("train --config papr", "Did you mean paper?"),
        ("train --data nowhere", "no file or folder"),
        ("train --hosts 2", "together"),
        ("evaluate --workdir nowhere", "not a work folder"),
        ("predict a.wav --model nowhere", "neither a work folder nor a bundle"),
        ("plot a.wav --out a.png", "a.wav: no such file"),
    ],
)
def test_a_mistake_gives_one_plain_message(lscnet, arguments, cause):
    out, err = lscnet(*arguments.split(), status=2)
    assert not out and cause in err and len(err.splitlines()) == 1
    assert not Path("runs").exists()


def test_predict_goes_on_past_bad_files_and_exits_1(lscnet, workdir):
    write("in/good.wav", sound("tone", 99))
    Path("in/bad.wav").touch()
    out, err = lscnet("predict", "in", "--model", workdir, "--format", "json", status=1)
    bad, good = json.loads(out)
    assert bad == {"path": "in/bad.wav", "error": "the file is empty"} and "in/bad.wav" in err
    assert good["label"] == "tone" and list(good["probabilities"]) == CLASSES
    assert "tone" in lscnet("predict", "in", "--model", workdir, status=1)[0]
    lscnet("embed", "in", "--model", workdir, "--out", "e.npz", status=1)
    assert (
        np.load("e.npz")["paths"].tolist() == ["in/good.wav"]
        and len(np.load("e.npz")["embeddings"]) == 1
    )


def test_timelines_of_files_with_one_name_are_kept_apart(lscnet, workdir):
    for label in ("tone", "hiss"):
        write(f"in/{label}/night.wav", np.concatenate([np.zeros(RATE), sound(label, 99, 2)]))
    lscnet("predict", "in", "--model", workdir, "--timeline", "--out", "out")
    tables = list(Path("out").glob("night*.csv"))
    assert {read_csv(table)[-1]["label"] for table in tables} == {"tone", "hiss"}
    start, end, label = tables[0].with_suffix(".txt").read_text().splitlines()[-1].split("\t")
    last = read_csv(tables[0])[-1]
    assert (float(start), float(end), label) == (float(last["start_s"]), 3, last["label"])
    assert tables[0].with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_plot_draws_every_part(lscnet, sounds):
    lscnet("plot", sounds / "tone/tone00.wav", sounds / "hiss/hiss00.wav", "--out", "p.svg", *FLAGS)
    picture = Path("p.svg").read_text()
    assert all(
        picture.count(f"({name})") == 2 for name in ("C_SH", "C_SP", "C_MSH", "C_MSP", "C_MSR")
    )


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def test_names_stay_text_in_the_report_csv_files_and_the_printed_command(lscnet, own_sounds):
    names = {"tone": "<b>x</b>", "hiss": "=1+1", "clicks": "$\\鳥$"}
    rows = [f"{label}/{label}{i:02}.wav,{names[label]}" for label in CLASSES for i in range(15)]
    write(own_sounds / "@<i>y.wav", sound("hiss", 99))
    (own_sounds / "t.csv").write_text("\n".join(["path,label", *rows, "@<i>y.wav,<b>x</b>"]))
    out, _ = lscnet("train", "--data", own_sounds / "t.csv", "--workdir", "a $(b)", *FLAGS)

    page = Page("a $(b)/report.html")
    assert {*names.values(), "@<i>y.wav"} <= set(page.text) and not page.tags & {"b", "i", "script"}
    assert page.links and all(link.startswith("data:") for link in page.links)
    cells = {cell for row in read_csv("a $(b)/predictions.csv") for cell in row.values()}
    assert {"'=1+1", "'@<i>y.wav"} <= cells and "=1+1" not in cells

    command = shlex.split(out.splitlines()[-1])
    shutil.copy(own_sounds / "hiss/hiss00.wav", "AUDIO")
    printed = lscnet(*command[command.index("predict") :], "--format", "csv")[0]
    assert printed.splitlines()[1].startswith("AUDIO,'=1+1,")
    scores = json.loads(lscnet("evaluate", "--workdir", "a $(b)", "--format", "json")[0])
    assert scores["clips"] == 46 and "=1+1" in scores["per_class"]
