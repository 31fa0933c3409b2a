"""The file that `--out` names for a page. It replaces only an earlier page of the same kind."""

from dataclasses import dataclass
from typing import Self

from etils import epath

from lscnet_jax.errors import ConfigError, StoreError
from lscnet_jax.system.files import PathLike, as_path, write_whole


@dataclass(frozen=True)
class PageFile:
    path: epath.Path
    first_line: str

    @classmethod
    def claim(cls, out: PathLike, kind: str) -> Self:
        """Call this before the work, so that a bad name is refused at once."""
        page = cls(as_path(out), f"<!-- lscnet {kind} -->\n")
        if page.path.suffix.lower() not in (".html", ".htm") or page.path.is_dir():
            raise ConfigError(f"--out must name an .html file, not {out}.")
        if page.path.exists():
            with page.path.open("rb") as file:
                if file.read(len(page.first_line)) not in (b"", page.first_line.encode()):
                    raise StoreError(f"{out} is not a {kind} page. Choose another --out.")
        return page

    def write(self, html: str) -> None:
        write_whole(self.path, self.first_line + html)
