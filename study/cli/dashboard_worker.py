"""The dashboard that the console starts. It prints its URL, and exits when the console closes its standard input."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

from analysis.dashboard.launch import ENTRY_SCRIPT, DashboardConfig, preload_dashboard
from analysis.sources.tables.options import TableOptions
from protocols.common.errors import SealegsError
from study.cli.web_server import serve_app


def main(store_directory: str) -> None:
    """Serve the dashboard of `store_directory` on a free port."""
    config = DashboardConfig.from_sources([Path(store_directory)], TableOptions())
    with suppress(SealegsError, OSError):  # the page reports it
        preload_dashboard(config)
    serve_app(ENTRY_SCRIPT, [config.model_dump_json()], open_browser=False, on_listening=_announce_url)


def _announce_url(url: str) -> None:
    print(url, flush=True)
    os.dup2(2, 1)  # the console reads only that line, so further output would fill the pipe
    # On Windows a pending read of standard input blocks the loading of some DLLs, so the read is on a duplicate.
    pipe_descriptor = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_exit_at_end_of_file, args=(pipe_descriptor,), daemon=True).start()


def _exit_at_end_of_file(descriptor: int) -> None:
    os.read(descriptor, 1)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
