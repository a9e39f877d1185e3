"""Read-only access to a store's views, while a running session may be writing to it."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from protocols.common.errors import SealegsError
from protocols.storage import store_format, store_integrity, store_schema

READ_TIMEOUT_SECONDS = 60
MAX_ROWS = 3_000_000
RESTORE_BACKUP_FIX = "Restore it from the backups directory with `sealegs restore`."
_INSTRUCTIONS_PER_TIMEOUT_CHECK = 10_000


class ViewReader:
    """Runs queries on the open, read-only `connection` to `database`."""

    def __init__(self, connection: sqlite3.Connection, database: Path) -> None:
        self._connection, self._database = connection, database

    def query(self, sql: str, *parameters: object) -> pd.DataFrame:
        """Run `sql` with `parameters` and return its rows. Raise SealegsError if there are more than MAX_ROWS."""
        cursor = self._connection.execute(sql, parameters)
        return pd.DataFrame(self._fetch_rows(cursor), columns=[column[0] for column in cursor.description])

    def query_values(self, sql: str, *parameters: object) -> list[Any]:
        """Return the only column of `sql` with `parameters`, as `query` would, without the cost of a data frame."""
        return [value for (value,) in self._fetch_rows(self._connection.execute(sql, parameters))]

    def _fetch_rows(self, cursor: sqlite3.Cursor) -> list[Any]:
        rows = cursor.fetchmany(MAX_ROWS + 1)
        if len(rows) > MAX_ROWS:
            raise SealegsError(
                f"{self._database} holds more than the limit of {MAX_ROWS:,} rows in one view.",
                "Query its views with an SQLite client instead.",
            )
        return rows


@contextmanager
def open_views(database: Path) -> Iterator[ViewReader]:
    """Open `database` for one read transaction. Errors from corrupt data inside the block become SealegsError."""
    store_format.require_regular_side_files(database)
    deadline = time.monotonic() + READ_TIMEOUT_SECONDS
    try:
        with closing(sqlite3.connect(_build_read_only_uri(database), uri=True)) as connection:
            _apply_limits(connection, deadline)
            connection.execute("BEGIN")
            store_format.require_known_format(database, connection.execute)
            store_format.require_unmodified_schema(database, connection.execute)
            store_integrity.require_intact_store(database, connection.execute)
            store_schema.overlay_current_schema(connection)
            yield ViewReader(connection, database)
    except (sqlite3.Error, ValueError, TypeError, KeyError, RecursionError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            if time.monotonic() < deadline:  # SQLite swallowed a KeyboardInterrupt in the progress handler
                raise KeyboardInterrupt from None
            raise SealegsError(
                f"{database} takes more than the limit of {READ_TIMEOUT_SECONDS} s to read.",
                "Copy the study to a local disk, or restore it from the backups directory.",
            ) from None
        cause = " ".join(str(error).split())[:200]
        raise SealegsError(f"{database} cannot be read ({cause}).", RESTORE_BACKUP_FIX) from error


def _build_read_only_uri(database: Path) -> str:
    # SQLite must create a side file to read a WAL database, unless the database is declared immutable.
    is_immutable = not os.access(database.parent, os.W_OK) and not Path(f"{database}-wal").exists()
    # An empty authority before the path lets SQLite open a Windows UNC path too.
    path = database.as_uri().removeprefix("file:")
    return f"file:{path if path.startswith('///') else '//' + path}?mode=ro&immutable={int(is_immutable)}"


def _apply_limits(connection: sqlite3.Connection, deadline: float) -> None:
    connection.set_progress_handler(lambda: time.monotonic() >= deadline, _INSTRUCTIONS_PER_TIMEOUT_CHECK)
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, store_format.MAX_VALUE_BYTES)
    connection.execute("PRAGMA trusted_schema = OFF")
