"""Detects the artefacts that affect a whole frame, from measurements of the pairs of frames around it."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from runtime.geometry.equirect import average_over_sphere
from runtime.models.sampling import warp_image
from runtime.models.sphere_region import SphereRegion
from runtime.models.umad.aligned_frames import TEMPORAL_RADIUS
from runtime.models.umad.damage_classifier import compute_restoration_strength
from runtime.models.umad.flicker import FLICKER_HISTORY_FRAMES, compute_deflicker_gains

_MAX_REPEAT_MOTION, _MAX_AMBIGUOUS_REPEAT_MOTION = 0.2, 0.35  # relative to the adjacent pairs' explained change
_MIN_EXPLAINED_CHANGE = 2e-7
_REAL_MOTION_FIT = 0.8  # the explained fraction of a real step; the motion that a codec adds to a repeat fits worse
_MIN_GHOST_DISTANCE_PIXELS = 4.5  # at the working size; a closer ghost cannot be told from motion blur
_MIN_GHOST_RATIO, _CERTAIN_GHOST_RATIO = 0.04, 0.1
_MAX_GHOST_WEIGHT = 0.4
_REPEAT_HISTORY_FRAMES = 20


class PairMeasurements(NamedTuple):
    """The scalars of one pair of frames, on the host. The first three are those of PairMotion."""

    is_cut: float
    detail_change: float
    explained_change: float
    log_luma_ratio: float  # from `measure_log_luma_ratio`
    ghost_ratio: float  # this and the next are from `measure_ghost_ratio`
    ghost_evidence: float = 0
    damage_logit: float = 0  # this and the next are from DamageClassifier, pooled over its patches
    damage_weight: float = 1


def is_repeat(measurements: Sequence[PairMeasurements], frame_index: int, has_recent_repeat: bool) -> bool:
    """Return True if the first frame of `measurements[frame_index]` repeats its predecessor during motion.

    A codec adds some motion to a repeat, and many clean shots end on a doubled frame. Those ambiguous cases count
    only if `has_recent_repeat`.
    """
    earlier, previous, incoming, outgoing = measurements[frame_index - 3 : frame_index + 1]
    # The step after a repeat is twice as long, so at the end of a shot one pair alone is not a reliable reference.
    candidates = previous, earlier if outgoing.is_cut and has_recent_repeat else outgoing
    references = [pair for pair in candidates if not (pair.is_cut and has_recent_repeat)]
    reference_motion = min((pair.explained_change for pair in references), default=0)
    is_real_motion = incoming.explained_change > _REAL_MOTION_FIT * incoming.detail_change
    if incoming.is_cut or is_real_motion or reference_motion <= _MIN_EXPLAINED_CHANGE:
        return False
    # A failed flow estimate also explains no change, but then the frames still differ.
    changes_less = incoming.detail_change < min(pair.detail_change for pair in references) - reference_motion / 2
    max_motion = _MAX_AMBIGUOUS_REPEAT_MOTION if has_recent_repeat else _MAX_REPEAT_MOTION
    return changes_less and incoming.explained_change < max_motion * reference_motion


def measure_ghost_ratio(images: Sequence[Tensor], flow: Tensor, region: SphereRegion) -> Tensor:
    """Return how much of the second of three `images` [eyes, YUV, h, w] persists in the third.

    `flow` [eyes, 2, h/2, w/2] runs from the second to the third. The result [2] is that ratio, and the energy of
    the moving edges that it was measured on.
    """
    speed = 2 * torch.hypot(*flow.split(1, 1))  # in working pixels
    lumas = torch.cat([image[:, :1] for image in images], 1)
    step, centre = flow / (speed + 1e-6), torch.full_like(flow, 0.25)  # one working pixel, and the centre of one
    behind, middle, ahead = (
        warp_image(lumas, offset, region.wraps_longitude) for offset in (centre - step, centre, centre + step)
    )
    # A moving edge stays at its old position only as a ghost. Edges parallel to the flow do not move, so only the
    # second derivative along the flow counts.
    curvature = behind + ahead - 2 * middle
    curvature = curvature / (curvature.abs() + 0.05)
    moving_curvature = curvature[:, 2:] * (speed > _MIN_GHOST_DISTANCE_PIXELS)
    with_first, with_second, with_third = average_over_sphere(curvature * moving_curvature).mean(0)
    # What the first image also contains is static content, not a ghost.
    evidence = with_third + 3e-5
    return torch.stack([(with_second - with_first.relu()) / evidence, evidence])


def estimate_ghost_weight(shot: Sequence[PairMeasurements]) -> float:
    """Return the previous frame's weight in each frame, from 0 to 0.4, given the consecutive pairs of one `shot`."""
    if len(shot) < 3:
        return 0
    ratios, evidence = zip(*((pair.ghost_ratio, pair.ghost_evidence) for pair in shot[1:]), strict=True)
    # A periodic pattern that moves by its own period also persists, but only a ghost does so in nearly every frame.
    lower_quartile, median = np.quantile(ratios, [0.25, 0.5], weights=evidence, method="inverted_cdf").tolist()
    confidence = min(max((lower_quartile - _MIN_GHOST_RATIO) / (_CERTAIN_GHOST_RATIO - _MIN_GHOST_RATIO), 0), 1)
    return min(0.85 * median * confidence, _MAX_GHOST_WEIGHT)


class Artefacts(NamedTuple):
    """What the host has detected around the current frame."""

    is_repeat: bool
    is_next_repeat: bool
    ghost_weight: float
    deflicker_gains: list[float]  # for each of the 2 × TEMPORAL_RADIUS + 1 frames
    strength: float  # of the network's correction, from 0 to 1

    @property
    def needs_network(self) -> bool:
        """False if the restored frame is the input times its deflicker gain."""
        return self.strength > 0 or self.ghost_weight > 0


class ArtefactDetector:
    """Keeps the history that the detectors need, for one pass over a clip."""

    def __init__(self) -> None:
        self._repeat_countdown = 0
        self._history = deque[PairMeasurements](maxlen=FLICKER_HISTORY_FRAMES + TEMPORAL_RADIUS)

    def detect(self, measurements: list[PairMeasurements]) -> Artefacts:
        """Advance by one frame, given the `measurements` of the TEMPORAL_RADIUS pairs on each side of it."""
        self._history.extend(measurements[-1:] if self._history else measurements)
        sides = islice(reversed(self._history), TEMPORAL_RADIUS, None), measurements[TEMPORAL_RADIUS:]
        past, future = (list(takewhile(lambda pair: not pair.is_cut, side)) for side in sides)
        shot = past[::-1] + future
        log_ratios = [math.inf if pair.is_cut else pair.log_luma_ratio for pair in self._history]
        strength = compute_restoration_strength([(pair.damage_logit, pair.damage_weight) for pair in shot])
        is_current_repeat = is_repeat(measurements, TEMPORAL_RADIUS, self._repeat_countdown > 0)
        is_certain_repeat = is_repeat(measurements, TEMPORAL_RADIUS, has_recent_repeat=False)
        self._repeat_countdown = _REPEAT_HISTORY_FRAMES if is_certain_repeat else self._repeat_countdown - 1
        return Artefacts(
            is_repeat=is_current_repeat,
            is_next_repeat=is_repeat(measurements, TEMPORAL_RADIUS + 1, self._repeat_countdown > 0),
            ghost_weight=estimate_ghost_weight(shot),
            deflicker_gains=compute_deflicker_gains(log_ratios, TEMPORAL_RADIUS),
            # The network must correct a frame that is interpolated, however clean the clip is.
            strength=1 if is_current_repeat else strength,
        )
