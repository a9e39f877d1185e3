"""Synthetic frames, and the timing of work on them, for the self-test and the speed benchmark."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
import psutil
import torch
import torch.nn.functional as F

from runtime.selftest.report import SOURCE_FPS, ConditionTiming
from runtime.training.textures import generate_surface
from runtime.video.frame import Frame

UNEVEN_PAN = (0, 5, 12, 6)
PAN_WITH_REPEAT = (0, 5, 10, 10, 20, 10)
NOISE_SIGMA = 8  # in luma levels; without damage to restore, U-MAD would leave the frames unchanged
_MIN_SAMPLES = 3


def generate_frames(
    size: tuple[int, int], device: torch.device, shifts: Sequence[int] = UNEVEN_PAN, noise_sigma: float = 0
) -> Iterator[Frame]:
    """Yield an endless pan of `size` (width, height) that cycles through `shifts`, in chroma pixels.

    The frames are made beforehand, so that making them is not timed. `noise_sigma` is in luma levels.
    """
    (width, height), rng = size, np.random.default_rng(0)
    surface = torch.from_numpy(generate_surface(rng)).movedim(-1, 0)[None].float()
    luma = F.interpolate(surface[:, :1], (height, width), mode="bilinear")[:, 0]
    chroma = F.interpolate(surface[:, 1:], (height // 2, width // 2), mode="bilinear").byte().contiguous()
    frames = {}
    for shift in dict.fromkeys(shifts):
        noise = torch.from_numpy(rng.standard_normal(luma.shape, np.float32))
        noisy_luma = luma.roll(2 * shift, -1).add_(noise, alpha=noise_sigma).clamp_(0, 255).byte()
        frames[shift] = Frame(noisy_luma.to(device), chroma.roll(shift, -1).to(device), 0, 0, 1 / SOURCE_FPS)
    return (replace(frames[shifts[i % len(shifts)]], index=i, time_seconds=i / SOURCE_FPS) for i in count())


def time_steps(
    step: Callable[[], object], device: torch.device, max_samples: int, max_seconds: float = math.inf
) -> tuple[ConditionTiming, float]:
    """Time `step` up to `max_samples` times or for `max_seconds`, waiting for `device` after each call.

    Return the timing, and the seconds of a first call that is left out of it because it compiles and captures.
    """
    gpu = None if device.type == "cpu" else torch.get_device_module(device)
    if gpu:
        gpu.empty_cache()
        gpu.reset_peak_memory_stats()
    process, durations_ms, peak_bytes = psutil.Process(), list[float](), 0
    while len(durations_ms) <= max_samples and (
        len(durations_ms) <= _MIN_SAMPLES or sum(durations_ms[1:]) < 1000 * max_seconds
    ):
        start_seconds = time.perf_counter()
        step()
        if gpu:
            gpu.synchronize()
        durations_ms.append(1000 * (time.perf_counter() - start_seconds))
        peak_bytes = max(peak_bytes, gpu.max_memory_reserved() if gpu else process.memory_info().rss)
    p50_ms, p99_ms = np.percentile(durations_ms[1:], [50, 99])
    return ConditionTiming(p50_ms=p50_ms, p99_ms=p99_ms, memory_gb=peak_bytes / 1e9), durations_ms[0] / 1000
