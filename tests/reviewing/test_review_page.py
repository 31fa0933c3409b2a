from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from etils import epath
from scipy.stats import binomtest

import lscnet_jax
from lscnet_jax.errors import StoreError
from lscnet_jax.evaluation.out_of_fold import OutOfFold
from lscnet_jax.reviewing import excerpts, items, runs
from lscnet_jax.store.event_tables import EventRow, RecordingRow
from lscnet_jax.store.run import Run
from lscnet_jax.workflows.review import review
from tests import support
from tests.activity.folders import timeline_folder
from tests.browser import chromium, open_page, relabel, save


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def context(browser):
    errors = []
    with browser.new_context(offline=True, viewport={"width": 360, "height": 700}) as context:
        context.on("weberror", errors.append)
        yield context
    assert not errors


def timeline(labels, scores=None, name="night.wav"):
    path = str(support.write(name, support.sound("tone", seconds=4)).resolve())
    scores = scores or [0.9] * len(labels)
    events = [
        EventRow(path, 1 + i / 1000, 2.5, label, score)
        for i, (label, score) in enumerate(zip(labels, scores, strict=True))
    ]
    return timeline_folder([RecordingRow(path, 4)], events)


def saved(tab):
    return [(row["label"], row["verdict"]) for row in support.read_csv(save(tab, "saved.csv"))]


def test_mark_undo_reload_filter_and_save(context):
    tab = open_page(context, review(timeline(["dog", "cat", "owl", "dog"]), "a.html").page)
    tab.select_option("#order", "time")
    tab.click("#confirm")
    tab.keyboard.press("n")
    relabel(tab, "-fox")
    assert tab.inner_text("#left") == "2 of 4 left"
    tab.keyboard.press("Escape")
    relabel(tab, "red fox")
    tab.keyboard.press("y")
    tab.reload()
    assert tab.inner_text("#left") == "0 of 4 left"
    tab.keyboard.press("u")
    assert saved(tab) == [
        ("dog", "confirmed"),
        ("'-cat", "rejected"),
        ("red fox", "relabelled"),
        ("'-owl", "rejected"),
    ]
    first = [str(Path("night.wav").resolve()), "1", "2.5", "dog", "confirmed"]
    columns = ["path", "start", "end", "label", "verdict"]
    assert support.read_csv("saved.csv")[0] == dict(zip(columns, first, strict=True))
    tab.keyboard.press("Space")
    tab.wait_for_selector("#playhead")
    assert tab.evaluate("document.getElementById('sound').duration") == pytest.approx(3.5, abs=0.1)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360

    tab.select_option("#class-filter", "dog")
    assert tab.locator("#list div").count() == 2
    tab.select_option("#verdict-filter", "unreviewed")
    assert tab.locator("#list div").count() == 1
    tab.fill("#file-filter", "day")
    assert tab.is_visible("#empty")

    assert open_page(context, review("found", "b.html").page).inner_text("#left") == "4 of 4 left"
    assert open_page(context, review("found", "a.html").page).inner_text("#left") == "1 of 4 left"


def test_names_and_labels_stay_text(context):
    label, name = '=1+1,"</script><i id=made>', "<img src=x id=made> & 'é',.wav"
    tab = open_page(context, review(timeline([label], name=name), "a.html").page)
    assert tab.text_content("#label") == label
    assert tab.text_content("#where").startswith(name)
    tab.keyboard.press("y")
    assert saved(tab) == [(f"'{label}", "confirmed")]
    assert Path(support.read_csv("saved.csv")[0]["path"]).exists()
    assert not tab.locator("#made").count()


def test_precision_is_weighted_for_the_sampling(context):
    scores = [0.99] * 180 + [0.51] * 20 + [0.9] * 50
    result = review(timeline(["dog"] * 200 + ["owl"] * 50, scores), "a.html", max_items=16)
    drawn = Counter((item.label, item.probability) for item in result.items)
    assert drawn == {("dog", 0.99): 4, ("dog", 0.51): 4, ("owl", 0.9): 8}
    tab = open_page(context, result.page)
    assert "16 of 250" in tab.inner_text("#sampling")
    tab.uncheck("#autoplay")
    for item in result.items:
        tab.keyboard.press("y" if item.probability > 0.6 else "n")
    assert tab.locator("#precision-rows td").all_inner_texts()[:4] == ["dog", "200", "8", "90%"]


def test_intervals_against_scipy_and_by_simulation(context):
    tab = context.new_page()
    tab.add_script_tag(path=Path(items.__file__).with_name("assets") / "precision.js")

    def intervals(cases):
        keys = ("events", "reviewed", "confirmed")
        strata = [[dict(zip(keys, map(int, s), strict=True)) for s in case] for case in cases]
        return [(p["low"], p["high"]) for p in tab.evaluate("c => c.map(precisionOf)", strata)]

    large, whole, unheard = intervals([[(1e9, 20, 15)], [(8, 8, 6)], [(8, 8, 8), (8, 0, 0)]])
    assert large == pytest.approx(tuple(binomtest(15, 20).proportion_ci(method="wilson")))
    assert (whole, unheard) == ((0.75, 0.75), (0.5, 1))
    rng, truth = np.random.default_rng(0), [(900, 810), (200, 120), (50, 10)]
    cases = [[(n, 15, rng.hypergeometric(g, n - g, 15)) for n, g in truth] for _ in range(300)]
    assert np.mean([low <= 940 / 1150 <= high for low, high in intervals(cases)]) >= 0.94


def test_bad_recordings_are_named_and_other_files_kept():
    support.write("good.wav", support.sound("hiss", seconds=30, rate=48000), 48000)
    Path("broken.wav").write_text("not audio")
    rows = "".join(f"{name}.wav,1,25,dog,0.9\n" for name in ("good", "broken", "moved"))
    Path("t.csv").write_text("path,start_s,end_s,label,probability\n" + rows)
    result = review("t.csv", "a.html")
    assert [Path(item.path).name for item in result.items] == ["good.wav"]
    assert {Path(path).name for path in result.failed} == {"broken.wav", "moved.wav"}
    assert all(path in Path("a.html").read_text() for path in result.failed)
    longest = excerpts.make_excerpt(result.items[0], (48000, 30))
    assert 500 * (len(longest.webm) + len(longest.jpeg)) * 4 / 3 < 29e6
    Path("mine.html").write_text("<p>Notes")
    with pytest.raises(StoreError, match="not a review page"):
        review("t.csv", "mine.html")


def test_a_runs_least_certain_clips(context, workdir, monkeypatch):
    monkeypatch.setattr(runs, "_SURE", 1.01)  # The run is too good to doubt anything.
    result = review(workdir, "a.html", max_items=3)
    scored = OutOfFold.of(Run.open(epath.Path(workdir)))
    own = np.sort(scored.calibrated[scored.truth > 0])
    assert [item.probability for item in result.items] == pytest.approx(own[:3])
    tab = open_page(context, result.page)
    tab.keyboard.press("y")
    [row] = support.read_csv(save(tab, "saved.csv"))
    assert (row["start"], row["end"], row["label"]) == ("", "", Path(row["path"]).parent.name)


def test_the_manuals_loop_and_a_review_of_its_run(context, sounds, workdir):
    """From a timeline through the page to a run with several labels, and that run's own page."""
    Path("examples").symlink_to(sounds)
    Path("runs").mkdir()
    Path("runs/mine").symlink_to(workdir)
    for hour, label in enumerate(["tone", "hiss", "clicks", "tone"]):
        samples = np.concatenate([np.zeros(support.RATE), support.sound(label, 90 + hour, 2)])
        support.write(f"nights/20240531_0{hour}0000.WAV", samples)
    predict, make_page, train, summarise = support.manual_commands("reviewing")
    support.run_command([*predict, "--fold", 1, "--closed-set"])
    tab = open_page(context, support.run_command(make_page).strip())
    said = []
    for number in range(tab.locator("#list div").count() - 1):  # One stays unreviewed.
        label = tab.inner_text("#label")
        if number == 0:
            relabel(tab, "whistle")
            said.append([(label, 0), ("whistle", 1)])
        else:
            tab.keyboard.press("ny"[number % 2])
            said.append([(label, number % 2)])
    save(tab, "review.csv")

    brief = ["--folds=1", "--config.train.epochs=1", "--config.train.min_steps_per_epoch=1"]
    support.run_command([*train, *brief])
    catalog = Run.open(epath.Path("runs/reviewed")).catalog
    reviewed = [i for i, entry in enumerate(catalog.entries) if "20240531" in entry.id]
    learned = [
        [(name, value) for name, value in zip(catalog.classes, row, strict=True) if value >= 0]
        for row in catalog.truth(np.array(reviewed)).tolist()
    ]
    assert len(said) >= 3 and sorted(learned) == sorted(said)
    support.run_command(["tune", "--model", workdir, "--data", "review.csv", "--out", "tuned"])
    assert "2024-05-31T05:00+02:00,tone,1," in support.run_command(summarise)

    scored = OutOfFold.of(Run.open(epath.Path("runs/reviewed")))
    wrong = (scored.truth >= 0) & (scored.chosen != scored.truth)
    gaps = np.abs(scored.calibrated - scored.truth)[wrong]
    doubted = lscnet_jax.review("runs/reviewed", "run.html").items
    assert doubted and len(doubted) == len(gaps)
    shown = [abs(item.probability - item.doubt.startswith("Labelled")) for item in doubted]
    assert shown == pytest.approx(sorted(gaps, reverse=True))
