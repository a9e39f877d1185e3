"""Measuring a display's refresh rate from the intervals between its frames."""

import math
from dataclasses import dataclass

lazy import numpy as np

RATE_TOLERANCE = 0.006  # headsets are up to 0.5% off their nominal rate, and 29.97 fps passes for 30
SHORT_TERM_RATE_TOLERANCE = 0.02  # over a second or less, in which a runtime may shift its phase
MIN_INTERVAL_COUNT = 10
_WINDOW_SECONDS = 0.5
_OUTLIER_MEDIAN_DEVIATIONS = 4
_OUTLIER_THRESHOLD_RANGE = (0.01, 0.45)  # as fractions of the median interval; a missed frame deviates by 1
_MIN_THROTTLED_PERIODS = 1.75


@dataclass(frozen=True)
class RateMeasurement:
    """The rate at which frames arrive, with the relative error that timestamp jitter can cause."""

    rate_hz: float
    relative_error: float

    def matches(self, expected_hz: float, tolerance: float = RATE_TOLERANCE) -> bool:
        """Return True if `rate_hz` is within the relative `tolerance` of `expected_hz`, given the jitter."""
        return math.isclose(self.rate_hz, expected_hz, rel_tol=tolerance + self.relative_error)

    def is_throttled(self, refresh_hz: float) -> bool:
        """Return True if most frames last two or more periods of `refresh_hz`, as under motion smoothing."""
        return refresh_hz / self.rate_hz >= _MIN_THROTTLED_PERIODS

    def contradicts(self, refresh_hz: float, tolerance: float = RATE_TOLERANCE) -> bool:
        """Return True if neither jitter nor skipped frames explain this rate on a display at `refresh_hz`."""
        return not self.matches(refresh_hz, tolerance) and not self.is_throttled(refresh_hz)


def measure_rate(intervals_seconds: np.ndarray) -> RateMeasurement | None:
    """Average the `intervals_seconds` [frames] near their median, which leaves out missed and delayed frames.

    Returns None for fewer than MIN_INTERVAL_COUNT positive intervals.
    """
    intervals = intervals_seconds[intervals_seconds > 0]
    if len(intervals) < MIN_INTERVAL_COUNT:
        return None
    median = np.sort(intervals)[(len(intervals) - 1) // 2]  # a sample, never the mean of one period and two
    deviations = np.abs(intervals / median - 1)
    is_regular = deviations <= np.clip(_OUTLIER_MEDIAN_DEVIATIONS * np.median(deviations), *_OUTLIER_THRESHOLD_RANGE)
    regular = intervals[is_regular]
    # Jitter cancels inside a run of consecutive intervals, so only the ends of each run add error.
    run_count = count_runs(is_regular)
    total_seconds = float(regular.sum())
    return RateMeasurement(len(regular) / total_seconds, float(np.ptp(regular)) * math.sqrt(run_count) / total_seconds)


def find_wrong_rate(intervals_seconds: np.ndarray, expected_hz: float) -> float | None:
    """Return the measured rate that is farthest from `expected_hz` and contradicts it, or None.

    Each half second of `intervals_seconds` [frames] is measured, and then all of them with the tighter tolerance.
    """
    window_count = max(len(intervals_seconds) // max(round(_WINDOW_SECONDS * expected_hz), MIN_INTERVAL_COUNT), 1)
    windows = [(window, SHORT_TERM_RATE_TOLERANCE) for window in np.array_split(intervals_seconds, window_count)]
    wrong_rates = [
        measurement.rate_hz
        for window, tolerance in (*windows, (intervals_seconds, RATE_TOLERANCE))
        if (measurement := measure_rate(window)) and measurement.contradicts(expected_hz, tolerance)
    ]
    return max(wrong_rates, key=lambda rate_hz: abs(rate_hz - expected_hz), default=None)


def count_runs(mask: np.ndarray) -> int:
    """Return the number of runs of consecutive True values in `mask` [frames]."""
    return int((np.diff(mask.astype(int), prepend=0) == 1).sum())
