"""Head movement and the optical flow in the viewport, derived from the frame logs of several exposures at once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from protocols import framelog
from protocols.derived_measures import HEAD_SAMPLE_HZ
from protocols.framelog import Flag
from protocols.viewport_flow import sample_flow_maps

_BIN_NUMBER_BITS = 36  # a frame log's times are within ±1e9 s, so its sample numbers span less than this


class MeasureSeries(NamedTuple):
    """The `values` [n] of the measure `name`, with the index of each one's exposure and its clip time."""

    name: str
    exposure_indices: np.ndarray
    values: np.ndarray
    clip_seconds: np.ndarray
    """NaN for the value of a whole exposure."""


def derive_head_measures(rows: np.ndarray, row_counts: Sequence[int], flow_maps: np.ndarray) -> Iterator[MeasureSeries]:
    """Yield each measure of `rows`, which are consecutive frame logs of `row_counts` rows with the same `flow_maps`.

    `flow_maps` may be empty. Paused and untracked frames are left out. No movement is measured across them, or across
    a recentring.
    """
    row_exposures = np.repeat(np.arange(len(row_counts)), row_counts)
    is_valid = framelog.has_flag(rows, Flag.POSE_VALID) & ~framelog.has_flag(rows, Flag.PAUSED | Flag.REMOVED)
    indices = _select_samples(rows["clip_time_s"], row_exposures, is_valid.nonzero()[0])
    if not len(indices):
        return
    samples, exposures = rows.take(indices), row_exposures[indices]
    # A recentring or another exposure moves the origin, so it starts a new segment.
    is_recentred = framelog.has_flag(rows, Flag.RECENTRED)
    origin_indices = exposures + np.searchsorted(is_recentred.nonzero()[0], indices, "right")
    segment_indices = exposures + np.searchsorted((is_recentred | ~is_valid).nonzero()[0], indices, "right")
    clip_seconds, intervals_seconds = samples["clip_time_s"], np.diff(samples["display_time_s"])
    (steps,) = ((np.diff(segment_indices) == 0) & (intervals_seconds > 0)).nonzero()
    speeds = _compute_rotation_degrees(samples["orientation"])[steps] / intervals_seconds[steps]
    yield _average_by_second("head_speed", exposures[steps], speeds, clip_seconds[steps])
    yield _compute_sway(exposures, samples["position_m"], origin_indices)
    if len(flow_maps):
        flows = sample_flow_maps(flow_maps, clip_seconds, *framelog.to_yaw_pitch_degrees(samples["orientation"]))
        yield _average_by_second("viewport_flow", exposures, flows, clip_seconds)


def _select_samples(clip_seconds: np.ndarray, exposures: np.ndarray, valid_indices: np.ndarray) -> np.ndarray:
    """Return the first of `valid_indices` in each sampling interval, for the exposures that have at least two."""
    keys = _build_bin_keys(exposures[valid_indices], np.floor(clip_seconds[valid_indices] * HEAD_SAMPLE_HZ + 1e-6))
    indices = valid_indices[np.unique(keys, return_index=True)[1]]
    return indices[np.bincount(exposures[indices])[exposures[indices]] >= 2]


def _build_bin_keys(exposures: np.ndarray, bin_numbers: np.ndarray) -> np.ndarray:
    """Return integers that sort by `exposures`, and then by the whole `bin_numbers`."""
    return (exposures << _BIN_NUMBER_BITS) + bin_numbers.astype(np.int64)


def _compute_rotation_degrees(orientations: np.ndarray) -> np.ndarray:
    """Return the angle [n - 1] between consecutive quaternions [n, 4]. Unlike arccos, it is exact near zero."""
    components = orientations.T.astype(float, order="C")
    earlier, later = components[:, :-1], components[:, 1:]
    chords = np.linalg.norm([later - earlier, later + earlier], axis=1)  # q and -q are the same rotation
    return np.degrees(4 * np.arctan2(chords.min(0), chords.max(0)))


def _compute_sway(exposures: np.ndarray, positions_m: np.ndarray, origin_indices: np.ndarray) -> MeasureSeries:
    """Return each exposure's RMS horizontal distance in cm of `positions_m` [n, 3] from their origin's mean."""
    parts = np.cumsum(np.diff(origin_indices, prepend=origin_indices[0]) != 0)
    squares = sum(np.square(axis - _average_bins(parts, axis)[parts]) for axis in positions_m.T[::2].astype(float))
    exposure_indices, bin_indices = np.unique(exposures, return_inverse=True)
    sways_cm = 100 * np.sqrt(_average_bins(bin_indices, np.asarray(squares)))
    return MeasureSeries("head_sway", exposure_indices, sways_cm, np.full(len(sways_cm), np.nan))


def _average_by_second(name: str, exposures: np.ndarray, values: np.ndarray, clip_seconds: np.ndarray) -> MeasureSeries:
    """Return the mean of `values` in each whole second of `clip_seconds`, timed by the start of that second."""
    seconds = np.floor(clip_seconds + 1e-6)
    _, firsts, bin_indices = np.unique(_build_bin_keys(exposures, seconds), return_index=True, return_inverse=True)
    return MeasureSeries(name, exposures[firsts], _average_bins(bin_indices, values), seconds[firsts])


def _average_bins(bin_indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(bin_indices, values) / np.bincount(bin_indices)
