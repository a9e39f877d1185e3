"""Every measure of a study that is not a questionnaire: head movement, viewport flow, probes and imported values."""

import time
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.sources.frames import MEASURE_DTYPES, coerce_columns
from analysis.sources.store.head_measures import MeasureSeries, derive_head_measures
from analysis.sources.store.views import open_views
from protocols import framelog
from protocols.common.errors import SealegsError
from protocols.measures import StimulusMeasures
from protocols.viewport_flow import unpack_flow_maps

type _Batch = dict[int, list[bytes]]
"""The chunks of several frame logs, by the index of each one's session."""

_BATCH_CHUNK_COUNT = 400  # about 1 MB, which stays in the CPU's cache
_TRANSACTION_SECONDS = 1  # far below a read's timeout


def read_participant_measures(database: Path, stimuli: Mapping[tuple[str, str], StimulusMeasures]) -> pd.DataFrame:
    """Return the measures in `database` with the columns of MEASURE_DTYPES, for the attempts that are analysed.

    `stimuli` hold the flow maps, by (clip, condition). While blind there are no frame logs, so none is derived.
    """
    with open_views(database) as views:
        sessions = views.query(
            "SELECT session, participant, period, clip, condition, json_extract(source, '$.key') AS key"
            " FROM v_sessions JOIN v_exposures USING (session) WHERE counts ORDER BY participant, period"
        )
        probes = views.query("SELECT session, clip_seconds AS time_s, response_seconds FROM v_probes")
        imported = views.query(f"SELECT {', '.join(MEASURE_DTYPES)} FROM v_measures")
    probes["row"] = pd.Index(sessions["session"]).get_indexer(probes.pop("session"))
    derived = pd.concat([_derive_from_frame_logs(database, sessions, stimuli), *_derive_from_probes(probes)])
    derived = sessions[["participant", "period"]].reset_index(names="row").merge(derived, on="row")
    tables = (coerce_columns(table, MEASURE_DTYPES)[list(MEASURE_DTYPES)] for table in (derived, imported))
    return pd.concat(tables).dropna(subset="value").reset_index(drop=True)


def _derive_from_probes(probes: pd.DataFrame) -> Iterator[pd.DataFrame]:
    response_seconds = probes.pop("response_seconds").astype(float)
    yield probes.assign(measure="probe_reaction_time", value=response_seconds)
    yield probes.assign(measure="probe_missed", value=response_seconds.isna().astype(float))


def _derive_from_frame_logs(
    database: Path, sessions: pd.DataFrame, stimuli: Mapping[tuple[str, str], StimulusMeasures]
) -> pd.DataFrame:
    """Return the measures in the frame logs of `sessions`, with the index in `sessions` as the column `row`."""
    # By the stimulus's hash, so that an exposure from before an amendment is not given another video's flow.
    maps_by_key = {measures.key: unpack_flow_maps(measures.viewport_flow) for measures in stimuli.values()}
    series = [
        entry
        for key, group in sessions.groupby("key", dropna=False)
        for batch in _iter_batches(database, group["session"])
        for entry in _derive_from_batch(batch, maps_by_key.get(str(key), np.empty(0)))
    ]
    names = pd.array([entry.name for entry in series], "str")
    return pd.DataFrame(
        {
            "row": np.concatenate([np.empty(0, int), *(entry.exposure_indices for entry in series)]),
            "measure": names.repeat([len(entry.values) for entry in series]),
            "value": np.concatenate([[], *(entry.values for entry in series)]),
            "time_s": np.concatenate([[], *(entry.clip_seconds for entry in series)]),
        }
    )


def _derive_from_batch(batch: _Batch, flow_maps: np.ndarray) -> list[MeasureSeries]:
    """Return the measures of `batch`, whose keys become the exposure indices."""
    try:
        rows = framelog.unpack_without_effects(chain.from_iterable(batch.values()))
    except SealegsError:  # a damaged frame log is left out, and must not block the analysis
        single_batches = [{index: chunks} for index, chunks in batch.items() if len(batch) > 1]
        return [entry for single_batch in single_batches for entry in _derive_from_batch(single_batch, flow_maps)]
    series = derive_head_measures(rows, [framelog.count_rows(chunks) for chunks in batch.values()], flow_maps)
    return [entry._replace(exposure_indices=np.array(list(batch))[entry.exposure_indices]) for entry in series]


def _iter_batches(database: Path, sessions: pd.Series) -> Iterator[_Batch]:
    """Yield the frame logs of `sessions`, by their index, in batches that outweigh numpy's overhead for each call."""
    sql = "SELECT frames FROM v_frame_chunks WHERE session = ? ORDER BY sequence"
    pending = deque(zip(sessions.index, sessions.tolist(), strict=True))
    while pending:
        with open_views(database) as views:
            deadline = time.monotonic() + _TRANSACTION_SECONDS
            while pending and time.monotonic() < deadline:
                batch: _Batch = {}
                while pending and sum(map(len, batch.values())) < _BATCH_CHUNK_COUNT:
                    index, session = pending.popleft()
                    batch[index] = views.query_values(sql, session)
                yield batch
