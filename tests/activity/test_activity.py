import subprocess
import sys
from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lscnet_jax import cli
from lscnet_jax.activity.schedule import read_schedule
from lscnet_jax.errors import ConfigError, DataError
from lscnet_jax.store.event_tables import EventRow, read_event_tables
from lscnet_jax.workflows.summary import summary
from tests import support
from tests.activity.folders import timeline_folder


def folder(lengths_s, events):
    recordings = [(path, s, "" if s else "empty") for path, s in lengths_s.items()]
    return timeline_folder(recordings, [(*event, 0.9) for event in events])


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("20240531_193000.WAV", None),
        ("24F319055FDF2F5B_20240531_193000T.WAV", None),
        ("665A2538.WAV", None),
        ("S4A01234_20240531_213000.wav", None),
        ("SM3_0+1_20240531$213000_000.wav", None),
        ("SwiftOne_20240531_153000(-0400).wav", None),
        ("240531-213000_Tr1.WAV", None),
        ("pond 2024-05-31T19-30-00Z.flac", None),
        ("2024-05-31 09.30.00 PM.m4a", None),
        ("a-20240531-213000-0100.wav", None),
        ("a_310524_213000.wav", "%d%m%y_%H%M%S"),
        ("31May2024/2130.wav", "%d%b%Y/%H%M.wav"),
    ],
)
def test_names(name, pattern):
    [start_s] = read_schedule([f"/a/{name}"], utc_offset="+02:00", name_pattern=pattern).start_s
    assert datetime(1970, 1, 1) + timedelta(seconds=start_s) == datetime(2024, 5, 31, 21, 30)


@pytest.mark.parametrize(
    "names",
    [
        "ZOOM0001",
        "01052024_050000",
        "a_240501_050000",
        "150524_050000 160524_050000",
        "19700101_000000",
        "20240231_050000",
        "60000001",
        "20240501_050000_20240501_060000",
    ],
)
def test_ambiguous_names_say_how_to_give_a_pattern(names):
    with pytest.raises(DataError, match="--name-pattern"):
        read_schedule([f"/a/{name}.wav" for name in names.split()])


def test_mixed_clocks_need_an_offset():
    with pytest.raises(ConfigError, match="--utc-offset"):
        read_schedule(["/a/20240501_050000.WAV", "/a/SM4_20240501_050000.wav"])


def test_midnight_and_missing_hours():
    late = "/a/20240501_213000.WAV"
    lengths_s = {late: 3600, "/a/20240502_000000.WAV": 60, "/a/notes.wav": None}
    found = folder(lengths_s, [(late, 1790, 1830, "<i>"), (late, 1800, 1801, "<i>")])
    result = summary(found, "hour", "page.html", utc_offset=2)
    assert result.table().csv().splitlines()[1:] == [
        "2024-05-01T23:00+02:00,<i>,1,10.0,1800.0,2.0",
        "2024-05-02T00:00+02:00,<i>,1,31.0,1800.0,2.0",
        "2024-05-02T01:00+02:00,<i>,,,,",
        "2024-05-02T02:00+02:00,<i>,0,0.0,60.0,0.0",
    ]
    assert result.failed == {"/a/notes.wav": "empty"}
    assert "<i>" not in Path("page.html").read_text()
    assert summary(found, "day", "page.html", utc_offset=2).tally.events.tolist() == [[1], [1]]


def test_recorders_add_up_and_one_recorders_overlap_counts_once():
    first, again, other = (
        f"/a/{n}.wav" for n in ("A_20240501_0500", "A_20240501_0505", "B_20240501_0500")
    )
    events = [(first, 400, 401), (again, 100, 101), (again, 500, 501), (other, 400, 401)]
    found = folder(dict.fromkeys((first, again, other), 600), [(*e, "owl") for e in events])
    assert summary(found, "hour").table().rows == [("2024-05-01T05:00", "owl", 3, 3, 1500, 7.2)]
    assert summary(found, "day", per_recorder=True).table().rows == [
        ("A", "2024-05-01", "owl", 2, 2, 900, 8),
        ("B", "2024-05-01", "owl", 1, 1, 600, 6),
    ]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 600), st.integers(1, 200)), min_size=1, max_size=5))
def test_recorded_time_equals_a_count_minute_by_minute(spans):
    evening = datetime(2024, 12, 31, 20)
    lengths_s, minutes = {}, Counter()
    for site, (start, length) in enumerate(spans):
        times = [evening + timedelta(minutes=start + minute) for minute in range(length)]
        lengths_s[f"/{site}/{times[0]:%Y%m%d_%H%M%S}.WAV"] = 60 * length
        minutes.update(f"{time:%Y-%m-%dT%H}:00+00:00" for time in times)
    rows = summary(folder(lengths_s, []), "hour").table().rows
    assert {row[0]: row[4] / 60 for row in rows if row[4]} == minutes


def test_a_resaved_table_alone_with_a_moved_file():
    here = support.write("a.wav", support.sound("tone", seconds=4)).resolve()
    Path("tables").mkdir()
    text = "\ufeffNight\n\nLabel;PATH;Start_s;End_s;Probability\n'=x;a.wav;1,5;2;90%\n;;;;\n"
    Path("tables/t.csv").write_text(text + "'=x;b.wav;0;1;0,5\n", encoding="utf-8")
    assert read_event_tables("tables/t.csv").row(0) == EventRow(str(here), 1.5, 2, "=x", 0.9)
    result = summary("tables/t.csv", out="page.html")
    assert [row[2:] for row in result.table().rows] == [(1, 0.5, 4, 900), (1, 1, "", "")]
    assert list(result.failed) == [str(here.with_name("b.wav"))]
    assert "no event are unknown" in result.notes[0]


def test_the_command_takes_a_negative_offset_and_names_a_bad_file(capsys):
    found = folder({"/a/20240501_030000.WAV": 60, "/a/notes.wav": None}, [])
    assert cli.run(["summary", found, "--by", "day", "--utc-offset", "-05:00"]) == 1
    out, err = capsys.readouterr()
    assert out.splitlines()[1].startswith("2024-04-30,") and "error: /a/notes.wav: empty" in err


def test_neither_command_imports_jax():
    modules = ["workflows.review", "workflows.summary", "activity.page"]
    imports = ", ".join(f"lscnet_jax.{module}" for module in modules)
    program = f"import sys, {imports}; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
