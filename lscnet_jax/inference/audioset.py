"""EfficientAT's AudioSet tagger as a trained model, from the makers' download or from a file."""

import dataclasses
import os
from pathlib import Path
from typing import NamedTuple

from lscnet_jax.config import Config
from lscnet_jax.config.sections import EFFICIENTAT, EFFICIENTAT_FEATURES, TAGGER
from lscnet_jax.errors import DownloadError, StoreError
from lscnet_jax.models.blueprint import Blueprint
from lscnet_jax.models.efficientat.classes import audioset_classes
from lscnet_jax.models.efficientat.weights import read_pretrained
from lscnet_jax.store.bundle import Card, History, Member, TrainedModel
from lscnet_jax.store.cache import DOWNLOAD_FOLDER
from lscnet_jax.system.files import PathLike, local_cache_folder
from lscnet_jax.system.progress import log
from lscnet_jax.tasks.decision import DecisionRule

_WINDOW_FRAMES = 300
_LEAST_TAG, _LEAST_EVENT = 0.1, 0.3  # The makers' probabilities seldom come near 1.
_CREDIT = "EfficientAT by F. Schmid, K. Koutini and G. Widmer"
_ADDRESS = "https://github.com/fschmid56/EfficientAT/releases/download/v0.0.1"


class Release(NamedTuple):
    url: str
    sha256: str


RELEASES = {
    "efficientat": Release(
        f"{_ADDRESS}/mn04_as_mAP_432.pt",
        "899a8c6217063f6941793102a2780b3dd788ab11fce468d9cf5f0577c453321c",
    ),
    "efficientat-mn10": Release(
        f"{_ADDRESS}/mn10_as_mAP_471.pt",
        "0bd7dc2443af498c289a2e739f02ebb515d6aa3fd3ab9db539c86123ae368a4e",
    ),
}


def is_tagger(path: PathLike) -> bool:
    """A work folder or bundle of such a name wins."""
    given = Path(path).expanduser()
    is_named = os.fspath(path).lower() in RELEASES or given.suffix.lower() in (".pt", ".pth")
    return is_named and not given.is_dir()


def _downloaded(release: Release, cache: PathLike | None) -> Path:
    from lscnet_jax.system.fetching import fetch_file

    target = local_cache_folder(cache) / DOWNLOAD_FOLDER / release.url.rpartition("/")[2]
    if not target.exists():
        log.info("Downloading %s (MIT licence) to %s", _CREDIT, target)
    try:
        return fetch_file(release.url, target, f"sha256:{release.sha256}")
    except DownloadError as cause:
        raise StoreError(
            f"Could not download {release.url} ({cause}). Try again, which resumes. Or fetch it "
            "yourself, and give its path in place of the name."
        ) from None


def load_tagger(path: PathLike, cache: PathLike | None) -> TrainedModel:
    release = RELEASES.get(os.fspath(path).lower())
    weights = read_pretrained(_downloaded(release, cache) if release else Path(path).expanduser())
    config = Config().override(
        {
            "features": {"inputs": EFFICIENTAT, **EFFICIENTAT_FEATURES},
            "model": {"architecture": TAGGER, "width": weights.width, "level": "absolute"},
        }
    )
    classes = list(audioset_classes())
    blueprint = Blueprint(
        config.features, config.model, _WINDOW_FRAMES, len(classes), is_timed=True
    )
    rule = dataclasses.replace(
        DecisionRule.untuned("multi", classes, blueprint.window_s, ignores_gain=False),
        thresholds=(_LEAST_TAG,) * len(classes),
        event_thresholds=(_LEAST_EVENT,) * len(classes),
        bridged_gap_s=0.0,
    )
    params = {
        "body": weights.network,
        "hidden": weights.head["hidden"],
        "head": weights.head["logits"],
    }
    member = Member(History(f"EfficientAT mn{round(10 * weights.width):02}"), {"params": params})
    card = Card("AudioSet", "MIT; class names CC BY 4.0", _CREDIT)
    return TrainedModel(blueprint, classes, [member], rule, card)
