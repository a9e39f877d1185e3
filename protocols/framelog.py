"""The frame log: one row for each display frame of an exposure, its binary chunks, and its summary."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from enum import IntFlag
from itertools import groupby
from operator import itemgetter

import numpy as np
from pydantic import BaseModel, ConfigDict

from protocols.common.errors import SealegsError
from protocols.conditions import MAX_VIEW_EFFECTS, OPEN_DEGREES
from protocols.playback_health import HealthLimits, PlaybackHealth
from protocols.refresh_rate import count_runs, find_wrong_rate

ROW = np.dtype(
    [
        ("display_time_s", "<f8"),  # when the runtime predicted the frame would be seen, from the exposure's start
        ("clip_time_s", "<f8"),  # the media clock, which a pause stops
        ("period_ms", "<f4"),  # the display period that the runtime predicted
        ("frame_index", "<i4"),  # in the condition's own stream; -1 when no image was shown
        ("late_ms", "<f4"),  # how long the next video frame is overdue; 0 when the scheduled frame is shown
        ("render_ms", "<f4"),  # wall time on the render thread, without waits for the display
        ("flags", "<u4"),
        ("orientation", "<f4", 4),  # of the head, xyzw; -Z is the image's centre, +X right and +Y up
        ("position_m", "<f4", 3),
        ("gaze_degrees", "<f4", 2),  # yaw and pitch in the image; NaN without eye tracking
        ("effect_strengths", "<f4", MAX_VIEW_EFFECTS),  # of each view effect as drawn, in order; 0 in an unused slot
    ]
)


class Flag(IntFlag):
    """Bits of a row's `flags` field."""

    POSE_VALID = 1
    SYNTHESISED = 2
    LATE = 4
    PAUSED = 8
    UNFOCUSED = 16
    REMOVED = 32
    PROMPT = 64
    RECENTRED = 128
    TIMING_ESTIMATED = 256  # the runtime's display time or period was impossible, and was replaced
    RATE_CHANGED = 512  # the runtime has announced another refresh rate than the protocol's


# Bits 16 to 27 of `flags` hold the vignette's aperture, or 0 without one. Release 0.4.0 left them at 0.
_APERTURE_SHIFT, _APERTURE_MASK, _APERTURE_STEPS_PER_DEGREE = 16, 0xFFF, 10

HISTOGRAM_SHAPE = (18, 36)
"""Cells of 10°, laid out like the image: row 0 is straight up, and column 0 starts at yaw -180°."""

_HEADER = struct.Struct("<4sI")  # format, CRC-32 of the rows
_FORMAT, _FORMAT_WITH_EFFECTS = b"SLF1", b"SLF2"
_ROW_WITHOUT_EFFECTS = np.dtype(ROW.descr[:-1])
_ROW_BY_FORMAT = {_FORMAT: _ROW_WITHOUT_EFFECTS, _FORMAT_WITH_EFFECTS: ROW}
_DAMAGED = ("A frame log is damaged.", "Restore the study from a backup.")
_MAX_MAGNITUDE = 1e9  # far beyond any real time, length or index
_UNBOUNDED_FIELDS = ("gaze_degrees",)
SMOOTHED_PERIODS = 1.5  # motion smoothing at least doubles the period


class ExposureSummary(BaseModel):
    """An exposure's playback health, duration and viewing directions, derived from its frame log."""

    model_config = ConfigDict(frozen=True)

    health: PlaybackHealth
    watched_seconds: float
    viewing_seconds: list[list[float]]  # HISTOGRAM_SHAPE, by the head's direction


def pack_rows(rows: np.ndarray) -> bytes:
    """Serialise `rows`, an array of `ROW`, as one chunk with a format tag and a CRC-32.

    The last field, `effect_strengths`, is omitted if the aperture gives it, so that release 0.4.0's format suffices.
    """
    with np.errstate(invalid="ignore"):
        errors_degrees = OPEN_DEGREES * np.abs(rows["effect_strengths"] - _derive_strengths(rows))
    chunk_format = _FORMAT if (errors_degrees < 1 / _APERTURE_STEPS_PER_DEGREE).all() else _FORMAT_WITH_EFFECTS
    body = _resize_rows(rows.astype(ROW, copy=False), _ROW_BY_FORMAT[chunk_format]).tobytes()
    return _HEADER.pack(chunk_format, zlib.crc32(body)) + body


def unpack(chunks: Iterable[bytes]) -> np.ndarray:
    """Return the rows of `chunks`, given in sequence order, as one read-only array of `ROW`."""
    return _join_runs([rows if rows.dtype == ROW else _add_strengths(rows) for rows in _iter_runs(chunks)], ROW)


def unpack_without_effects(chunks: Iterable[bytes]) -> np.ndarray:
    """Return what `unpack` does for `chunks`, but without the field `effect_strengths`, which is slow to derive."""
    return _join_runs([_resize_rows(rows, _ROW_WITHOUT_EFFECTS) for rows in _iter_runs(chunks)], _ROW_WITHOUT_EFFECTS)


def count_rows(chunks: Iterable[bytes]) -> int:
    """Return the number of rows in `chunks`, which must have been unpacked without an error."""
    return sum((len(chunk) - _HEADER.size) // _ROW_BY_FORMAT[chunk[: len(_FORMAT)]].itemsize for chunk in chunks)


def _iter_runs(chunks: Iterable[bytes]) -> Iterator[np.ndarray]:
    """Yield the verified rows of each run of `chunks` that have one format. Decoding each small chunk alone is slow."""
    for chunk_format, run in groupby(map(_verify_chunk, chunks), itemgetter(0)):
        rows = np.frombuffer(b"".join(map(itemgetter(1), run)), _ROW_BY_FORMAT[chunk_format])
        fields = (rows[name] for name in rows.dtype.fields or () if name not in _UNBOUNDED_FIELDS)
        columns = (column for field in fields for column in np.atleast_2d(field.T))  # numpy is slow on a short axis
        with np.errstate(invalid="ignore"):
            if not all(np.abs(column).max(initial=0) < _MAX_MAGNITUDE for column in columns):
                raise SealegsError(*_DAMAGED)
        yield rows


def _verify_chunk(chunk: bytes) -> tuple[bytes, memoryview]:
    """Verify `chunk`, and return its format tag and its rows."""
    if not isinstance(chunk, bytes) or (chunk_format := chunk[: len(_FORMAT)]) not in _ROW_BY_FORMAT:
        raise SealegsError("A frame log is damaged, or from a newer Sealegs.", "Update Sealegs, or restore a backup.")
    body, row_size = memoryview(chunk)[_HEADER.size :], _ROW_BY_FORMAT[chunk_format].itemsize
    if len(body) % row_size or not chunk.startswith(_HEADER.pack(chunk_format, zlib.crc32(body))):
        raise SealegsError(*_DAMAGED)
    return chunk_format, body


def _join_runs(runs: list[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """Return the `runs` of `dtype` as one read-only array. A single run is not copied."""
    rows = runs[0] if len(runs) == 1 else np.frombuffer(b"".join(run.tobytes() for run in runs), dtype)
    rows.flags.writeable = False
    return rows


def _resize_rows(rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return `rows` as `dtype`, which has the same leading fields. Each row is truncated, or padded with zeros."""
    if rows.dtype == dtype:
        return rows
    shared_size = min(rows.itemsize, dtype.itemsize)
    row_bytes = np.zeros((len(rows), dtype.itemsize), np.uint8)
    row_bytes[:, :shared_size] = np.frombuffer(rows.tobytes(), np.uint8).reshape(-1, rows.itemsize)[:, :shared_size]
    return row_bytes.view(dtype)[:, 0]


def _add_strengths(rows: np.ndarray) -> np.ndarray:
    rows = _resize_rows(rows, ROW)
    rows["effect_strengths"] = _derive_strengths(rows)
    return rows


def _derive_strengths(rows: np.ndarray) -> np.ndarray:
    """Return the `effect_strengths` that `rows` have if their only view effect is the vignette in `flags`."""
    strengths = np.zeros((len(rows), MAX_VIEW_EFFECTS))
    strengths[:, 0] = np.fmax(1 - get_aperture_degrees(rows) / OPEN_DEGREES, 0)
    return strengths


def has_flag(rows: np.ndarray, flag: Flag) -> np.ndarray:
    """Return a boolean mask of the `rows` that have any bit of `flag` set."""
    return (rows["flags"] & int(flag)) != 0


def pack_aperture(aperture_degrees: float | None) -> int:
    """Return the bits of `flags` that record `aperture_degrees` to a tenth of a degree. None is no vignette."""
    if aperture_degrees is None:
        return 0
    return round(min(_APERTURE_MASK, max(1, aperture_degrees * _APERTURE_STEPS_PER_DEGREE))) << _APERTURE_SHIFT


def get_aperture_degrees(rows: np.ndarray) -> np.ndarray:
    """Return the vignette's aperture in each of `rows`, or NaN where none was logged."""
    steps = rows["flags"] >> _APERTURE_SHIFT & _APERTURE_MASK
    return np.where(steps > 0, steps / _APERTURE_STEPS_PER_DEGREE, np.nan)


def to_yaw_pitch_degrees(orientation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert xyzw quaternions `orientation` [..., 4] to yaw (positive right) and pitch (positive up)."""
    x, y, z, w = np.moveaxis(np.asarray(orientation, np.float64), -1, 0)
    right, up, forward = -2 * (x * z + w * y), 2 * (w * x - y * z), 1 - 2 * (x * x + y * y)
    return np.degrees(np.arctan2(right, forward)), np.degrees(np.arctan2(up, np.hypot(right, forward)))


def summarise_exposure(rows: np.ndarray, refresh_hz: float, limits: HealthLimits) -> ExposureSummary:
    """Summarise `rows`, which may be the part of a log that a crash left. `refresh_hz` is the protocol's rate."""
    playing = rows[~has_flag(rows, Flag.PAUSED)]
    tracked = playing[has_flag(playing, Flag.POSE_VALID)]
    yaw, pitch = to_yaw_pitch_degrees(tracked["orientation"])
    counts, _, _ = np.histogram2d(-pitch, yaw, HISTOGRAM_SHAPE, [(-90, 90), (-180, 180)])
    watched_seconds = float(playing["clip_time_s"][-1] + 1 / refresh_hz) if len(playing) else 0.0
    return ExposureSummary(
        health=assess_health(rows, refresh_hz, limits),
        watched_seconds=watched_seconds,
        viewing_seconds=(counts * watched_seconds / max(len(tracked), 1)).round(3).tolist(),
    )


def assess_health(rows: np.ndarray, refresh_hz: float, limits: HealthLimits) -> PlaybackHealth:
    """Count the late, missed and smoothed frames in `rows` at `refresh_hz`, and compare them with `limits`."""
    playing = ~has_flag(rows, Flag.PAUSED)
    period_ms = 1000 / refresh_hz
    # A display frame that was never drawn has no row, and shows as a gap before the next one.
    intervals_seconds = np.diff(rows["display_time_s"], prepend=rows["display_time_s"][:1])
    follows_playing = playing & np.roll(playing, 1)
    missed = np.where(follows_playing, np.rint(intervals_seconds * refresh_hz - 1).clip(0), 0)
    late = playing & has_flag(rows, Flag.LATE)
    return PlaybackHealth.from_measurements(
        limits,
        refresh_hz,
        display_frames=int(playing.sum() + missed.sum()),
        late_frames=int(late.sum()),
        missed_frames=int(missed.sum()),
        smoothed_frames=int((playing & (rows["period_ms"] > SMOOTHED_PERIODS * period_ms)).sum()),
        longest_stall_ms=float(np.maximum(missed * period_ms, rows["late_ms"] * late).max(initial=0)),
        focus_losses=count_runs(has_flag(rows, Flag.UNFOCUSED | Flag.REMOVED)),
        tracking_losses=count_runs(~has_flag(rows, Flag.POSE_VALID)),
        wrong_refresh_hz=find_wrong_rate(intervals_seconds[follows_playing], refresh_hz),
        rate_changed_frames=int((playing & has_flag(rows, Flag.RATE_CHANGED)).sum()),
        estimated_timing_frames=int((playing & has_flag(rows, Flag.TIMING_ESTIMATED)).sum()),
    )
