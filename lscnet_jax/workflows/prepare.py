"""Audio to TFRecord shards."""

from collections.abc import Mapping

from lscnet_jax.config.presets import ConfigLike, load_config
from lscnet_jax.preparation.preparing import Columns, prepare_shards, request_for
from lscnet_jax.store.shards import Shards
from lscnet_jax.system.files import PathLike


def prepare(
    data: PathLike = "demo",
    config: ConfigLike = "quick",
    *,
    overrides: Mapping[str, object] | None = None,
    out: PathLike | None = None,
    cache: PathLike | None = None,
    group_by: str | None = None,
    columns: Columns = None,
    skip_bad: bool = False,
) -> Shards:
    """Extract a data set's features into shards, in the cache or in `out`, unless they are there.

    `data` is a name, or the path of a release, class folders, a CSV file or prepared shards.
    """
    features, request = (
        load_config(config, overrides).features,
        request_for(data, group_by, columns),
    )
    return prepare_shards(request, features, out=out, cache=cache, skip_bad=skip_bad)
