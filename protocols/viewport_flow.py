"""Maps of the optical flow inside the viewport at each head direction. `runtime` measures them for `analysis`."""

import base64

lazy import numpy as np

VIEWPORT_RADIUS_DEGREES = 45
VIEWPORT_MAP_SHAPE = (9, 16)
"""Head directions 22.5° apart. Rows run from pitch 90° to -90°, and columns from yaw -180° to 157.5°."""


def pack_flow_maps(maps: np.ndarray) -> str:
    """Serialise `maps` [..., *VIEWPORT_MAP_SHAPE], in degrees per second, as base64 of little-endian float16."""
    return base64.b64encode(maps.clip(0, np.finfo(np.float16).max).astype("<f2").tobytes()).decode()


def unpack_flow_maps(text: str) -> np.ndarray:
    """Return the maps in `text` as float32 [count, *VIEWPORT_MAP_SHAPE]. Raise ValueError if it is malformed."""
    return np.frombuffer(base64.b64decode(text), "<f2").reshape(-1, *VIEWPORT_MAP_SHAPE).astype(np.float32)


def sample_flow_maps(
    maps: np.ndarray, clip_seconds: np.ndarray, yaw_degrees: np.ndarray, pitch_degrees: np.ndarray
) -> np.ndarray:
    """Interpolate `maps`, one for each second of a clip, bilinearly at each `yaw_degrees` and `pitch_degrees` [n].

    `clip_seconds` [n] selects the map. The last map also covers any later time.
    """
    row_count, column_count = VIEWPORT_MAP_SHAPE
    map_indices = clip_seconds.astype(int).clip(0, len(maps) - 1)
    y, x = (90 - pitch_degrees) / 180 * (row_count - 1), (yaw_degrees + 180) / 360 * column_count
    top, left = y.astype(int).clip(0, row_count - 2), np.floor(x).astype(int)
    corners = [(row, column) for row in (top, top + 1) for column in (left, left + 1)]
    terms = [
        maps[map_indices, row, column % column_count] * (1 - abs(y - row)) * (1 - abs(x - column))
        for row, column in corners
    ]
    return np.sum(terms, axis=0)
