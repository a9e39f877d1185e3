"""U-MAD's training examples: short synthetic or real clips, with random degradation."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from runtime.models.full_resolution_ops import downsample_frame
from runtime.models.layers import use_mixed_precision
from runtime.models.sphere_region import SphereRegion
from runtime.models.umad.aligned_frames import (
    TEMPORAL_RADIUS,
    AlignedFrames,
    FrameSequence,
    align_frames,
    compute_repeat_fields,
    pack_image,
)
from runtime.models.umad.smoothing import denoise_frame
from runtime.models.vfi360.net import FlowEstimate, Vfi360Net
from runtime.training.media_loader import SEGMENT_FRAMES, VideoSegment
from runtime.training.scenes import TextureSet, sample_log_uniform
from runtime.training.umad_images import PATCH_SIZE, generate_scene_images, sample_video_images
from runtime.video.codec.degradation import Damage, degrade_frames
from runtime.video.frame import Frame

MAX_RESOLUTION_RATIO = 4
"""The most full-resolution pixels per working pixel, along each axis. A 4K clip has 3.75."""


class UmadExample(NamedTuple):
    """One clip. The first axis of each tensor has SEGMENT_FRAMES entries."""

    frames: AlignedFrames
    lumas: Tensor  # uint8, MAX_RESOLUTION_RATIO × PATCH_SIZE square: the damaged full-resolution frames
    denoised_lumas: Tensor  # like `lumas`
    clean_lumas: Tensor  # like `lumas`
    clean_images: Tensor  # packed
    true_flows: Tensor  # [frames, 4, PATCH_SIZE / 2, PATCH_SIZE / 2]: to the previous and next frames; NaN if unknown
    latitude_edges: tuple[float, float]


class CleanClip(NamedTuple):
    """SEGMENT_FRAMES square frames with no added damage."""

    frames: list[Frame]
    latitude_edges: tuple[float, float]
    true_flows: Tensor  # as in UmadExample
    is_native: bool  # cropped without resampling, so that it keeps the artefacts of its own codec


def sample_damage(rng: np.random.Generator) -> Damage:
    """Return a degradation from `rng`. A fifth of them are none, so that the network learns to preserve clean clips."""
    if rng.random() < 1 / 5:
        return Damage()

    def sample_or_zero(probability: float, low: float, high: float) -> float:
        return rng.uniform(low, high) * (rng.random() < probability)

    return Damage(
        ghosting=sample_or_zero(0.1, 0.1, 0.35),
        noise_levels=sample_log_uniform(rng, 2.5, 14) * (rng.random() < 0.6),
        flicker=sample_or_zero(0.5, 0.01, 0.05),
        repeat_every=int(sample_or_zero(0.5, 4, 9)),
        crf=rng.uniform(30, 40) if rng.random() < 0.85 else None,
        preset=str(rng.choice(["ultrafast", "veryfast", "medium"], p=[0.06, 0.5, 0.44])),
    )


def generate_clean_clip(
    rng: np.random.Generator, texture_set: TextureSet, segments: list[VideoSegment], size: int, real_fraction: float
) -> CleanClip:
    """Return a clip of `size` pixels from `segments`, with probability `real_fraction`, or else from `texture_set`."""
    is_real = bool(segments) and rng.random() < real_fraction
    is_native = is_real and rng.random() < 0.55
    if is_real:
        images, latitude_edges = sample_video_images(rng, segments, size, is_native)
        true_flows = torch.full((SEGMENT_FRAMES, 4, PATCH_SIZE // 2, PATCH_SIZE // 2), torch.nan)
    else:
        images, latitude_edges, true_flows = generate_scene_images(rng, texture_set, size)
    sharpening = 0 if is_native else rng.uniform(-0.5, 0.6)
    frames = _convert_to_frames(images, size, sharpening, int(rng.integers(100)))
    return CleanClip(frames, latitude_edges, true_flows, is_native)


def generate_example(
    rng: np.random.Generator, texture_set: TextureSet, segments: list[VideoSegment], flow_net: Vfi360Net
) -> UmadExample:
    """Return a degraded clip that `rng` draws from `segments` or `texture_set`, aligned by `flow_net`."""
    full_size = int(rng.choice([80, 96, 128, 192, 256, 256, 256, 384, 480]))
    clean, latitude_edges, true_flows, is_native = generate_clean_clip(rng, texture_set, segments, full_size, 0.5)
    if not is_native and rng.random() < 0.8:  # real clean footage has sensor noise, and has been compressed
        camera_damage = Damage(noise_levels=rng.uniform(0, 2.5), crf=rng.uniform(18, 28))
        clean = list(degrade_frames(clean, camera_damage, int(rng.integers(2**31))))

    damage = sample_damage(rng)
    damaged = list(degrade_frames(clean, damage, int(rng.integers(2**31))))
    degraded_clips = [damaged, list(map(denoise_frame, damaged))]
    if damage.flicker:
        strength = rng.uniform(0.5, 1)
        degraded_clips = [
            [_simulate_deflicker(*pair, strength) for pair in zip(clip, clean, strict=True)] for clip in degraded_clips
        ]
    clips = [*degraded_clips, clean]
    damaged_images, denoised_images, clean_images = (
        torch.cat([downsample_frame(frame, (PATCH_SIZE, PATCH_SIZE)) for frame in clip]) for clip in clips
    )

    is_repeat = np.array([i > 0 and damage.is_repeated_frame(frame.index) for i, frame in enumerate(clean)])
    is_cut = (rng.random(SEGMENT_FRAMES - 1) < np.where(is_repeat[:-1], 0.1, 0.01)) & ~is_repeat[1:]
    # Like playback's estimate, this one has errors, misses and false positives.
    ghost_weight = damage.ghosting * rng.uniform(0.6, 1.15) * (rng.random() < 0.9) + 0.1 * (rng.random() < 0.02)
    log2_scale = math.log2(full_size / PATCH_SIZE)
    priors = torch.tensor([[flag, ghost_weight, log2_scale] for flag in is_repeat.tolist()], dtype=torch.float32)
    edges = torch.tensor([latitude_edges], dtype=torch.float32)
    inputs = damaged_images, denoised_images, torch.from_numpy(is_cut), priors[..., None, None], edges
    frames = _align_clip(flow_net, *(tensor.to(next(flow_net.parameters()).device) for tensor in inputs))
    lumas, denoised_lumas, clean_lumas = map(_upsample_lumas, clips)
    return UmadExample(
        AlignedFrames(*(field.to("cpu", torch.float16).contiguous() for field in frames)),
        lumas,
        denoised_lumas,
        clean_lumas,
        pack_image(clean_images).half(),
        true_flows.half(),
        latitude_edges,
    )


def _convert_to_frames(images: np.ndarray, size: int, sharpening: float, first_index: int) -> list[Frame]:
    frames = []
    for index, image in enumerate(images, first_index):
        resized = cv2.resize(image[..., 0], (size, size), interpolation=cv2.INTER_AREA)
        blurred = cv2.GaussianBlur(resized, (0, 0), 1.2)
        luma = torch.from_numpy(cv2.addWeighted(resized, 1 + sharpening, blurred, -sharpening, 0))
        chroma = torch.from_numpy(cv2.resize(image[..., 1:], (size // 2,) * 2, interpolation=cv2.INTER_AREA))
        frames.append(Frame(luma[None], chroma.movedim(-1, 0)[None].contiguous(), index, index / 30, 1 / 30))
    return frames


def _simulate_deflicker(frame: Frame, clean: Frame, strength: float) -> Frame:
    """Apply one gain to `frame`, as playback does. That leaves the local errors that a codec makes of flicker."""
    luma = frame.luma - 16.0
    gain = ((clean.luma - 16.0).mean().clamp(min=1) / luma.mean().clamp(min=1)).clamp(0.95, 1.05) ** strength
    return replace(frame, luma=(luma * gain + 16).clamp(0, 255))


def _upsample_lumas(frames: list[Frame]) -> Tensor:
    size = (MAX_RESOLUTION_RATIO * PATCH_SIZE,) * 2
    lumas = [cv2.resize(frame.luma[0].float().numpy(), size, interpolation=cv2.INTER_CUBIC) for frame in frames]
    return torch.from_numpy(np.stack(lumas))[:, None].round().clamp(0, 255).byte()


@torch.no_grad()
def _align_clip(
    flow_net: Vfi360Net, images: Tensor, denoised_images: Tensor, is_cut: Tensor, priors: Tensor, latitude_edges: Tensor
) -> AlignedFrames:
    """Align the neighbours of all of a clip's `images` in one batch, as Restorer does frame by frame."""
    radius = TEMPORAL_RADIUS

    def list_time_shifts(x: Tensor, count: int) -> list[Tensor]:
        padded = torch.cat([x[:1]] * radius + [x] + [x[-1:]] * radius)
        return [padded[start : start + SEGMENT_FRAMES] for start in range(count)]

    region, padded_cuts = SphereRegion(latitude_edges), F.pad(is_cut, (radius, radius), value=True).view(-1, 1, 1, 1)
    with use_mixed_precision(images.device):
        pyramid = flow_net.encode(images, region)
        estimate = flow_net.match(pyramid.select_batch(slice(-1)), pyramid.select_batch(slice(1, None)), region)[-1]
        sequence = FrameSequence(
            images=list_time_shifts(images, 2 * radius + 1),
            details=list_time_shifts(pyramid.details[0], 2 * radius + 1),
            flows=list_time_shifts(estimate.flow, 2 * radius),
            is_cut=[padded_cuts[start : start + SEGMENT_FRAMES] for start in range(2 * radius)],
        )
        repeat_fields = images.new_zeros(SEGMENT_FRAMES, 5, PATCH_SIZE // 2, PATCH_SIZE // 2)
        if len(repeats := priors[:, 0].flatten().nonzero().flatten()):
            pairs = repeats.clamp(max=SEGMENT_FRAMES - 2)
            pair_estimate, time = FlowEstimate(estimate.flow[pairs], estimate.hidden[pairs]), priors[repeats, :1] / 2
            first, second = pyramid.select_batch(pairs), pyramid.select_batch(pairs + 1)
            midpoint = flow_net.refiner(first, second, pair_estimate, time, region)
            is_shot_end, earlier_flow = sequence.is_cut[radius][repeats], sequence.flows[radius - 2][repeats]
            repeat_fields[repeats] = compute_repeat_fields(midpoint, is_shot_end, earlier_flow, region)
    return align_frames(sequence, denoised_images, priors, repeat_fields, region)
