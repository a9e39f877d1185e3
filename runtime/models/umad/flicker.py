"""Separates flicker from changes in the scene's lighting, using the brightness history of matched surfaces."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product, takewhile
from statistics import median_low

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from runtime.geometry.equirect import average_over_sphere
from runtime.models.sampling import warp_image
from runtime.models.sphere_region import SphereRegion

FLICKER_HISTORY_FRAMES = 20
_MAX_FLICKER = 0.15  # a larger change in log brightness is attributed to the scene
_MIN_FLICKER = 0.004  # under one level at white: invisible, and within the error of the estimate
_OUTLIER_SCALE = 30 / 255  # far above any flicker, so that only occlusions are down-weighted
_MIN_LUMA = 0.01

# Each hypothesis about a clip's brightness: the flicker's variance, its correlation from frame to frame (a codec
# smooths it), the standard deviation of sudden lighting changes, and that of a steady trend.
_HYPOTHESES = [*product([1], [-0.7, 0, 0.4, 0.7], [0, 0.3], [0, 0.15, 0.5]), *product([0], [0], [1], [0, 1, 3])]
# Lighting is usually constant over a second. Without this prior, part of the flicker is kept as a possible trend.
_LOG_PRIORS = np.log([1 if step_sigma or trend_sigma else 8 for *_, step_sigma, trend_sigma in _HYPOTHESES])
_TREND_CORRELATION = 0.9


def measure_log_luma_ratio(first: Tensor, second: Tensor, flow: Tensor, region: SphereRegion) -> Tensor:
    """Return [1]: the log of the mean of `second` over that of `first`, on the surfaces that are visible in both.

    Both are luma above black [eyes, 1, h, w], and `flow` [eyes, 2, h/2, w/2] runs from `first` to `second`.
    """
    lumas = F.avg_pool2d(torch.cat([first, second]), 2)
    aligned = warp_image(lumas, torch.cat([-flow, flow]) / 2, region.wraps_longitude).unflatten(0, (2, -1))
    weights = (1 + (aligned.diff(dim=0) / _OUTLIER_SCALE).square()) ** -2
    return average_over_sphere(weights * aligned).flatten(1).mean(1).clamp(min=_MIN_LUMA).log().diff()


def compute_deflicker_gains(log_ratios: Sequence[float], radius: int) -> list[float]:
    """Return the gains that bring the last 2 × `radius` + 1 frames to the centre frame's flicker-free brightness.

    `log_ratios` holds `measure_log_luma_ratio` for each pair, oldest first, with infinity at a cut.
    """
    sides = log_ratios[-radius - 1 :: -1], log_ratios[-radius:]
    past, future = (list(takewhile(lambda ratio: abs(ratio) < _MAX_FLICKER, side)) for side in sides)
    correction = -_estimate_flicker(len(past), np.array(past[::-1] + future))
    log_lumas = np.cumsum([0, *np.nan_to_num(log_ratios[-2 * radius :], posinf=0)])
    log_gains = (log_lumas[radius] - log_lumas + correction).clip(-_MAX_FLICKER, _MAX_FLICKER)
    return [math.exp(log_gain) for log_gain in log_gains]


def _estimate_flicker(frame_index: int, log_ratios: np.ndarray) -> float:
    """Return the mean of the hypotheses' Wiener estimates at `frame_index`, weighted by their posteriors."""
    if len(log_ratios) < 2:
        return 0
    precisions, log_determinants, filters = _build_wiener_filters(len(log_ratios))
    log_likelihoods = -(log_determinants + len(log_ratios) * np.log(precisions @ log_ratios @ log_ratios + 1e-9)) / 2
    weights = np.exp(log_likelihoods - log_likelihoods.max() + _LOG_PRIORS)
    estimate = np.average(filters[:, frame_index] @ log_ratios, weights=weights)
    # Flicker changes direction in most frames. A single step, as when a lamp is switched on, gives a limit near zero.
    limit = 8 * median_low(abs(np.diff(log_ratios)))
    flicker = float(np.clip(estimate, -limit, limit))
    return flicker if abs(flicker) > _MIN_FLICKER else 0


@cache
def _build_wiener_filters(pair_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each hypothesis's inverse covariance of `pair_count` log ratios, its log determinant, and its filter."""
    indices = np.arange(pair_count + 1)
    lags, differencing = abs(indices[:, None] - indices), np.diff(np.eye(pair_count + 1), axis=0)
    flicker_variance, flicker_correlation, step_sigma, trend_sigma = np.array(_HYPOTHESES).T[..., None, None]
    cross_covariances = flicker_variance * flicker_correlation**lags @ differencing.T
    covariances = (
        differencing @ cross_covariances
        + step_sigma**2 * np.eye(pair_count)
        + trend_sigma**2 * _TREND_CORRELATION ** lags[1:, 1:]
    )
    precisions = np.linalg.inv(covariances)
    return precisions, np.linalg.slogdet(covariances)[1], cross_covariances @ precisions
