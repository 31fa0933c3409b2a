"""Audio to TFRecord shards."""

from collections.abc import Mapping

from lscnet_jax.config.presets import ConfigLike, load_config, settings_given
from lscnet_jax.preparation.preparing import Data
from lscnet_jax.preparation.requests import Columns, Paths, request_for
from lscnet_jax.store.shards import Shards
from lscnet_jax.system.files import PathLike
from lscnet_jax.system.progress import log


def prepare(
    data: Paths = "demo",
    config: ConfigLike = None,
    *,
    overrides: Mapping[str, object] | None = None,
    out: PathLike | None = None,
    init_from: PathLike | None = None,
    cache: PathLike | None = None,
    group_by: str | None = None,
    columns: Columns = None,
    task: str | None = None,
    background: Paths | None = None,
    skip_bad: bool = False,
) -> Shards:
    """Extract a data set's features into shards, in the cache or in `out`, unless they are there.

    `data` is a name, or the path of a release, class folders, a table or prepared shards, or a
    list of these. With `init_from`, the features are those that this model takes.
    """
    asked = load_config(config, overrides).features
    source = Data(request_for(data, group_by, columns, task, background), cache, skip_bad)
    if init_from is not None:
        from lscnet_jax.inference.loading import load_model

        return source.shards(load_model(init_from, cache=cache).blueprint.features, out)
    features = source.fitting(asked, settings_given(config, overrides))
    if chosen := [f"features.{k}={v}" for k, v in vars(features).items() if v != getattr(asked, k)]:
        log.info("Chosen from the data: %s.", ", ".join(chosen))
    return source.shards(features, out)
