import pytest

from lscnet_jax.datasets import parse_columns, read_dataset


@pytest.fixture
def touch(tmp_path):
    """Makes empty files below `data`, since readers go by names alone."""

    def touch(*names):
        for name in names:
            (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "data" / name).touch()
        return tmp_path / "data"

    return touch


@pytest.fixture
def from_folders(touch, tmp_path):
    return lambda *names, **options: read_dataset(str(touch(*names)), tmp_path, **options)


@pytest.fixture
def from_rows(touch, tmp_path):
    def from_rows(*rows, columns=None, **options):
        table = touch("table.csv") / "table.csv"
        table.write_text("\n".join(rows) + "\n", encoding="utf-8")
        mapped = columns and parse_columns(columns)
        return read_dataset(str(table), tmp_path, columns=mapped, **options)

    return from_rows
