import pytest

from lscnet_jax.datasets.table import read_table
from lscnet_jax.errors import DataError

CLEAN = "path,label,fold,start,end\na/犬.wav,犬,1,0.5,1.25\nb/two.wav,Müller,2,,\n"
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";")
    .replace(".5", ",5")
    .replace(".25", ",25"),
    "tabs": CLEAN.replace(",", "\t"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "synonyms": CLEAN.replace("path,label,fold,start,end", "File Name,CLASS,Fold,Onset (s),Offset"),
    "title and empty rows": "My sounds,,,,\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
    "a hint for Excel": "sep=,\n" + CLEAN,
    "Windows paths": CLEAN.replace("a/", "C:\\Users\\me\\a\\").replace("b/two.wav", "B\\TWO.WAV"),
    "bare names": CLEAN.replace("a/", "").replace("b/", ""),
    "spaces": CLEAN.replace(",", " , "),
    "folds as floats, times as clocks": CLEAN.replace(",1,0.5", ",1.0,0:00.5"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "another order and a repeat": "label,end,path,fold,start\n"
    + "Müller,,b/two.wav,2,\n" * 2
    + "犬,1.25,a/犬.wav,1,0.5",
}


@pytest.fixture
def read(tmp_path):
    for name in ("a/犬.wav", "b/two.wav", "a/same.wav", "b/same.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def read(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path)

    return read


def test_a_clean_table(read, tmp_path):
    clips = [(c.path, *c.labels, c.fold, c.start_s, c.end_s) for c in read(CLEAN).clips]
    assert clips == [
        (f"{tmp_path}/a/犬.wav", "犬", "1", 0.5, 1.25),
        (f"{tmp_path}/b/two.wav", "Müller", "2", 0, None),
    ]


@pytest.mark.parametrize("way", SAVED)
def test_a_table_as_people_save_it_equals_the_clean_one(read, way):
    assert read(SAVED[way]).clips == read(CLEAN).clips


@pytest.mark.parametrize("written", ["1,200.5", "1.200,5", "1\xa0200,5", "１２００．５", "20:00.5"])
def test_ways_to_write_a_time(read, written):
    assert read(f"path;label;start\nb/two.wav;x;{written}").clips[0].start_s == 1200.5


def test_labels_that_differ_in_case_are_one_class_and_noted(read):
    dataset = read("path,label\na/same.wav,dog\nb/same.wav,Dog\nb/two.wav,dog\n")
    assert dataset.classes == ["dog"]
    assert "'Dog' as 'dog'" in dataset.origin.notes[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n1,2\n", "no header names"),
        ("path,label\n", "holds no audio"),
        ("path,label\nb/two.wav,\n", "line 2 has no label"),
        ("path,label,fold\nb/two.wav,x,1\na/same.wav,x,\n", "line 3 has no fold"),
        ("path,label\nsame.wav,x\n", "could be any of"),
        ("path,label,fold\nb/two.wav,x,1\nb/two.wav,x,2\n", "line 3 .* another fold"),
        ("path,label,start\nb/two.wav,x,1,5\n", "more cells than the header"),
        ("path,label,start,end\nb/two.wav,x,2,1\n", "not after the start"),
        ("path,label,start\nb/two.wav,x,soon\n", "not a time"),
        ("path,label,start_sample\nb/two.wav,x,200\n", "not in seconds"),
        ("path,label,label\nb/two.wav,x,y\n", "two columns"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, content, cause):
    with pytest.raises(DataError, match=cause):
        read(content)
