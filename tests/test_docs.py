import doctest
import importlib
import re
from pathlib import Path

import pytest

from lscnet_jax.config import Config, flatten

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "name", ["config.settings", "config.presets", "inference.classifier", "features.separation"]
)
def test_the_examples_in_docstrings_run(name):
    failed, attempted = doctest.testmod(importlib.import_module(f"lscnet_jax.{name}"))
    assert attempted and not failed


def test_the_reference_lists_every_setting_with_its_default():
    rows = re.findall(
        r"^\| `(\w+\.\w+)` \| ([^|]+) \|", (ROOT / "docs/config.md").read_text(), re.M
    )
    defaults = {
        name: ",".join(value) if isinstance(value, tuple) else str(value).lower()
        for name, value in flatten(Config().to_dict()).items()
    }
    assert dict(rows) == defaults


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [(p, link) for p in pages for link in re.findall(r"\]\(([^)#:]+)[#)]", p.read_text())]
    assert links and not [link for page, link in links if not (page.parent / link).exists()]
