"""Train and use a small sound classifier: Mel spectrogram separation and LSCNet in JAX.

Names are imported on first use, so that importing the package does not load JAX.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lscnet_jax.config import Config as Config
    from lscnet_jax.config.presets import preset as preset
    from lscnet_jax.errors import LscnetError as LscnetError
    from lscnet_jax.features.separation import separate as separate
    from lscnet_jax.inference.classifier import Classifier as Classifier
    from lscnet_jax.system.tuning import tune_process as tune_process
    from lscnet_jax.workflows.ablate import ablate as ablate
    from lscnet_jax.workflows.cache import cache as cache
    from lscnet_jax.workflows.evaluate import evaluate as evaluate
    from lscnet_jax.workflows.export import export as export
    from lscnet_jax.workflows.listen import listen as listen
    from lscnet_jax.workflows.plot import plot as plot
    from lscnet_jax.workflows.predict import embed as embed
    from lscnet_jax.workflows.predict import predict as predict
    from lscnet_jax.workflows.prepare import prepare as prepare
    from lscnet_jax.workflows.review import review as review
    from lscnet_jax.workflows.summary import summary as summary
    from lscnet_jax.workflows.timeline import timeline as timeline
    from lscnet_jax.workflows.train import train as train
    from lscnet_jax.workflows.tune import tune as tune

_MODULES = {
    "Classifier": "inference.classifier",
    "Config": "config",
    "LscnetError": "errors",
    "separate": "features.separation",
    "preset": "config.presets",
    "tune_process": "system.tuning",
    "ablate": "workflows.ablate",
    "cache": "workflows.cache",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "plot": "workflows.plot",
    "embed": "workflows.predict",
    "predict": "workflows.predict",
    "timeline": "workflows.timeline",
    "listen": "workflows.listen",
    "review": "workflows.review",
    "summary": "workflows.summary",
    "prepare": "workflows.prepare",
    "train": "workflows.train",
    "tune": "workflows.tune",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(_MODULES)
