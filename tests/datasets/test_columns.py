import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lscnet_jax.datasets import parse_columns, read_dataset
from lscnet_jax.datasets.headings import full_header
from lscnet_jax.datasets.sheet import read_sheet
from lscnet_jax.errors import DataError


def extra(headings, first, second):
    return f"path,label,{headings}", f"a.wav,dog,{first}", f"b.wav,cat,{second}"


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("t_min,t_max", "1,3"),
        ("start,duration_ms", "1,2000"),
        ("Start (ms),End (ms)", "1000,3000"),
        ("start,length", "1,2"),
        ("start,duration_ms", "1,2 000"),
        ("start_sample,start_s,end_sample,end_s", "16000,1,48000,3"),
        ("start,finish", "1,3"),
        ("segment_start,end", "1,3"),
        ("offset,end", "1,3"),
        ("offset,duration", "1,2"),
        ("start,end,duration", "1,3,60"),
        ("onsetSeconds,offsetSeconds", "1,3"),
    ],
)
def test_segments_under_usual_headings(from_rows, headings, cells):
    clip = from_rows(*extra(headings, cells, cells)).clips[0]
    assert (clip.id, clip.start_s, clip.end_s) == ("a.wav@1-3", 1, 3)


@pytest.mark.parametrize(
    ("headings", "first", "second", "named"),
    [
        ("t0,t1", "1,2", "3,4", "t0"),
        ("start,call_end", "1,2", "3,4", "call_end"),
        ("end,duration", "2,1", "4,1", "duration"),
        ("start,end_sample", "1,32000", "3,64000", "end_sample"),
        ("start_min,end_min", "1,2", "3,4", "start_min"),
        ("start_ms,end", "100,200", "300,400", "end"),
        ("start,duration_ms", "1.5,1.000", "2,2.000", "duration_ms"),
        ("start,duration,call_end", "1,60,2", "3,60,4", "call_end"),
        ("onset,segment_start,end", "1,11,20", "3,13,20", "segment_start"),
        ("time", "1.5", "20", "time"),
        ("Anfang,Ende", "1,2", "3,4", "Anfang"),
        ("present", "1", "0", "present"),
        ("exclude", "", "x", "exclude"),
        ("channel", "1", "2", "channel"),
        ("split", "1", "2", "split"),
        ("speaker,site", "ann,north", "bo,north\nc.wav,dog,ann,south", "site"),
    ],
)
def test_a_column_that_could_matter_is_named(from_rows, headings, first, second, named):
    with pytest.raises(DataError, match=f"'{named}'"):
        from_rows(*extra(headings, first, second))


@pytest.mark.parametrize(
    ("headings", "first", "second"),
    [
        ("notes,comments", '"far,\nthen near",', "train,start"),
        ("confidence,licence", "0.5,CC0", "0.9,CC BY"),
        ("duration,length,sample_rate,channels", "5.5,88000,16000,1", "6,96000,16000,2"),
        ("date,time,timestamp", "2024-05-01,06:30,1714545000", "2024-05-02,07:00,1714633200"),
        ("start_freq,end_freq,signal_to_noise,endangered", "10,20,3,1", "30,40,5,0"),
        ("target,category", "0,animal", "1,animal"),
        ("secondary_labels,dog,cat", "[],1,0", "[],0,1"),
        ("start,end,fold,split,group", ",,,,", ",,,,"),
    ],
)
def test_harmless_columns_change_nothing(from_rows, headings, first, second):
    clean = from_rows("path,label", "a.wav,dog", "b.wav,cat")
    assert from_rows(*extra(headings, first, second)).clips == clean.clips


def test_two_label_columns_must_agree_or_be_chosen(from_rows):
    rows = ("file,category,species", "a.wav,bird,owl", "b.wav,bird,wren", "c.wav,frog,toad")
    with pytest.raises(DataError, match=r"'category' and 'species'.*label=species"):
        from_rows(*rows)
    assert from_rows(*rows, columns="label=species").classes == ["owl", "toad", "wren"]
    assert from_rows(*rows, columns="ignore=species").classes == ["bird", "frog"]
    assert from_rows("file,target,category", "a.wav,0,dog", "b.wav,1,cat").classes == ["cat", "dog"]


def test_mapped_columns_are_used_and_reported(from_rows, caplog):
    caplog.set_level("INFO", "lscnet_jax")
    rows = ("Datei;Art;t0;t1;keep;x", "a.wav;owl;1,5;2;1;", "b.wav;dog;1;2;0;")
    dataset = from_rows(*rows, columns="path=datei,label=Art,start=t0,end=t1,ignore=keep+x")
    assert [clip.id for clip in dataset.clips] == ["a.wav@1.5-2", "b.wav@1-2"]
    said = "'Datei' as path, 'Art' as label, 't0' as start, 't1' as end. Ignored: 'keep', 'x'."
    assert said in dataset.origin.notes[0] and said in caplog.text
    with pytest.raises(DataError, match="'t9'"):
        from_rows(*rows, columns="path=datei,label=Art,start=t9")


def test_numbers_that_alone_tell_rows_apart_are_not_dropped(from_rows):
    with pytest.raises(DataError, match="'alku'"):
        from_rows("path,label,alku", "a.wav,owl,1", "a.wav,owl,7")


def test_a_column_of_source_recordings_is_the_group(from_rows):
    dataset = from_rows("path,label,fsID", "a.wav,x,7", "b.wav,x,7", "c.wav,y,8")
    assert [clip.group for clip in dataset.clips] == ["7", "7", "8"]


def test_the_flag(touch, tmp_path):
    parsed = parse_columns("label=genus, species, Start = t0,ignore=a,ignore=b")
    assert parsed == {"label": "genus, species", "start": "t0", "ignore": "a+b"}
    for text in ("species", "colour=red", "label=", "label=a,label=b"):
        with pytest.raises(DataError, match="--columns"):
            parse_columns(text)
    with pytest.raises(DataError, match="CSV file"):
        read_dataset(str(touch("dog/a.wav")), tmp_path, columns=parsed)


@pytest.mark.parametrize(
    "rows",
    [
        ('b.wav,dog,"far', "c.wav,dog,ok"),
        ('b.wav,dog,"far', "c.wav,dog,ok", 'd.wav,dog,near"', "e.wav,dog,ok"),
        ('"b.wav,dog,far', "c.wav,dog,ok"),
        ('b.wav,"dog,far', *["c.wav,dog,ok"] * 20_000),
    ],
    ids=["open", "closed later", "in the path", "long"],
)
def test_a_stray_quote_is_refused_by_its_line(from_rows, rows):
    with pytest.raises(DataError, match=r"line 3\b.*quote"):
        from_rows("path,label,notes", "a.wav,dog,ok", *rows)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text('ab ,;|"\n', max_size=8), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_whatever_the_csv_module_writes_is_read_back(remarks, separator):
    text = io.StringIO()
    rows = [(f"{i}.wav", "dog", remark) for i, remark in enumerate(remarks)]
    csv.writer(text, delimiter=separator).writerows([("path", "label", "notes"), *rows])
    sheet = read_sheet(text.getvalue(), full_header(text.getvalue(), {}))
    assert sheet.columns[2].cells == [remark.strip() for remark in remarks]


@pytest.mark.parametrize(
    ("written", "found"),
    [
        ("clips/a.wav clips/b.wav elsewhere/x.wav", None),
        ("clips/a.wav clips/b.wav /mnt/old/x.wav", None),
        ("C:/me/clips/a.wav C:/me/clips/b.wav C:/me/elsewhere/x.wav", None),
        ("clips/a.wav 2023/clips/b.wav", None),
        ("clips/a.wav clips/c.wav", None),
        ("2023/x.wav 2024/x.wav", None),
        ("C:/me/clips/a.wav C:/me/clips/b.wav C:/me/x.wav", "clips/a.wav clips/b.wav x.wav"),
        ("clips/a.wav D:/clips/b.wav data/x.wav", "clips/a.wav clips/b.wav x.wav"),
        ("a.wav c.wav x.wav", "clips/a.wav old/clips/c.wav x.wav"),
    ],
)
def test_a_table_may_move_but_one_row_may_not(from_rows, touch, written, found):
    touch("clips/a.wav", "clips/b.wav", "old/clips/c.wav", "x.wav")
    rows = ["path,label", *(f"{path},dog" for path in written.split())]
    if found:
        assert [clip.id for clip in from_rows(*rows).clips] == found.split()
    else:
        with pytest.raises(DataError, match=r"line \d.*does not exist"):
            from_rows(*rows)
