"""Classifies a clip as clean or damaged, which sets the strength of the restoration.

It reads patches at the clip's own resolution, since downsampling removes the noise and block edges that it looks for.
"""

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from runtime.geometry.equirect import get_pixel_centres
from runtime.models.layers import apply_softsign, concatenate_channels, create_conv3x3, init_to_zero

PATCH_SIZE = 64
MACROBLOCK_SIZE = 16
"""Patches start at multiples of this, so that a codec's block edges keep their positions."""

_MAX_PATCH_ROWS, _MAX_PATCH_COLUMNS = 4, 8
_LATITUDE_FRACTION = 0.6  # nearer the poles, the projection stretches the image
# The strength rises linearly between these. They are above 0 because smoothing a clean clip is the worse error.
_CLEAN_LOGIT, _DAMAGED_LOGIT = 3, 7


class DamageClassifier(nn.Module):
    """Predicts from two consecutive frames whether heavy compression or noise has damaged them."""

    def __init__(self) -> None:
        super().__init__()
        convolutions = nn.Conv2d(4, 16, 4, 2), nn.Conv2d(16, 32, 4, 2), nn.Conv2d(32, 32, 4, 2), create_conv3x3(32, 32)
        self.features = nn.Sequential(*(layer for conv in convolutions for layer in (conv, nn.LeakyReLU(0.1))))
        self.head = nn.Sequential(nn.Conv2d(32, 32, 1), nn.LeakyReLU(0.1), init_to_zero(nn.Conv2d(32, 2, 1)))

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log odds of damage [n] for the uint8 luma patches `first` and `second` [n, 1, h, w].

        Also return a weight [n] for each, which is low for a patch that holds little evidence, such as a clear sky.
        """
        levels = second.float()
        corner = levels[..., :-1, :-1]
        dx, dy = levels[..., :-1, 1:] - corner, levels[..., 1:, :-1] - corner
        dxy = levels[..., 1:, 1:] - levels[..., 1:, :-1] - dx
        dt = corner - first[..., :-1, :-1].float()
        x = concatenate_channels(*(2 * apply_softsign(difference, 3) for difference in (dx, dy, dxy, dt)))
        logit, weight_logit = self.head(F.adaptive_avg_pool2d(self.features(x), 1)).float().flatten(1).unbind(1)
        return 4 * logit, weight_logit.sigmoid() + 0.01


def pool_logits(logits: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean of `logits` by `weights`, and the sum of `weights`, along the last axis."""
    total_weight = weights.sum(-1)
    return (logits * weights).sum(-1) / total_weight, total_weight


def extract_patches(luma: Tensor) -> Tensor:
    """Return up to 32 patches [n, 1, side, side] of each eye of `luma` [eyes, H, W], away from the poles."""
    eye_count, height, width = luma.shape
    rows = _get_patch_indices(height, _MAX_PATCH_ROWS, _LATITUDE_FRACTION, luma.device)
    columns = _get_patch_indices(width, _MAX_PATCH_COLUMNS, 1, luma.device)
    mosaic = luma.index_select(1, rows).index_select(2, columns)
    patches = mosaic.view(eye_count, -1, PATCH_SIZE, len(columns) // PATCH_SIZE, PATCH_SIZE).transpose(2, 3)
    return patches.reshape(-1, 1, PATCH_SIZE, PATCH_SIZE)


@cache
def _get_patch_indices(length: int, max_count: int, fraction: float, device: torch.device) -> Tensor:
    """Return the concatenated indices of evenly spaced patches in the central `fraction` of an axis of `length`."""
    count = min(max_count, math.ceil(length * fraction / PATCH_SIZE))
    centres = length * (0.5 + fraction * (get_pixel_centres(count) - 0.5))
    starts = (centres - PATCH_SIZE / 2).clamp(0, max(0, length - PATCH_SIZE)).long()
    indices = (starts - starts % MACROBLOCK_SIZE)[:, None] + torch.arange(PATCH_SIZE)
    return (indices.flatten() % length).to(device)


def compute_restoration_strength(evidence: Sequence[tuple[float, float]]) -> float:
    """Return the strength, from 0 to 1, for the `evidence` of nearby frames: a damage logit and a weight for each."""
    if not evidence:
        return 0
    logits, weights = zip(*evidence, strict=True)
    return min(1, max(0, (fmean(logits, weights) - _CLEAN_LOGIT) / (_DAMAGED_LOGIT - _CLEAN_LOGIT)))
