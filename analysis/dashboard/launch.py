"""What the command line needs to start the dashboard, and the data that it loads ahead."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from analysis.sources.dataset import Dataset
from analysis.sources.loader import load_dataset
from analysis.sources.tables.errors import TableQuestionError
from analysis.sources.tables.options import TableOptions
from protocols.common.errors import SealegsError

ENTRY_SCRIPT = Path(__file__).with_name("entry") / "app.py"
_MEASURES_TIMEOUT_SECONDS = 2
"""How long start-up waits for the measures. After that their thread competes for the GIL, and slows the first pages."""
_load_lock = threading.Lock()


class DashboardConfig(BaseModel):
    """The `sources` to open and the table `options`. ENTRY_SCRIPT takes it as JSON, in its only argument."""

    sources: tuple[Path, ...]
    options: TableOptions

    @classmethod
    def from_sources(cls, sources: Sequence[Path], options: TableOptions | None = None) -> Self:
        """Return the configuration for `sources`, as absolute paths, with `options` or the defaults."""
        return cls(sources=tuple(source.resolve() for source in sources), options=options or TableOptions())


def preload_dashboard(config: DashboardConfig) -> None:
    """Load the studies of `config` and the slow libraries before the server starts, so that no page is blank meanwhile.

    Raise the errors of loading, except those that the dashboard's table page can resolve.
    """
    if len(config.sources) > 1 or any(not source.is_file() for source in config.sources):
        with suppress(TableQuestionError):
            # Only now, and not after each reload, which would take CPU time from a running session.
            start_loading_measures(load_cached_dataset(config)).join(_MEASURES_TIMEOUT_SECONDS)
    import_module("analysis.presentation.html")
    import_module("pingouin")


def load_cached_dataset(config: DashboardConfig) -> Dataset:
    """Return the dataset of the sources in `config`, which is loaded again only if their files have changed."""
    with _load_lock:
        return _load_dataset_version(config.model_dump_json(), tuple(map(_read_file_versions, config.sources)))


@lru_cache(maxsize=1)
def start_loading_measures(dataset: Dataset) -> threading.Thread:
    """Return the thread that caches the measures of `dataset`, which reads every frame log. It is started once."""

    def load_measures() -> None:
        with suppress(SealegsError):  # the page reads them again, and reports it
            dataset.measures  # noqa: B018 - a cached property

    thread = threading.Thread(target=load_measures, daemon=True)
    thread.start()
    return thread


@lru_cache(maxsize=2)
def _load_dataset_version(config_json: str, file_versions: object) -> Dataset:
    """Load the sources in `config_json`. `file_versions` is only a cache key, so a session's writes cause a reload."""
    config = DashboardConfig.model_validate_json(config_json)
    return load_dataset(config.sources, config.options)


def _read_file_versions(source: Path) -> tuple[tuple[int, int], ...]:
    """Return the modification time and the size of each non-empty file that `source` is loaded from."""
    directory = source if source.is_dir() else source.parent
    versions = []
    for file in (directory / "study.db", directory / "study.db-wal", directory / "protocol.toml"):
        with suppress(FileNotFoundError):  # SQLite deletes the write-ahead log when a session closes
            if (status := file.stat()).st_size:
                versions.append((status.st_mtime_ns, status.st_size))
    return tuple(versions)
