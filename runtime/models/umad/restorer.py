"""Runs the restoration network over a clip: flow, artefact detection, alignment, diffusion, and the final blend."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from runtime.acceleration import uses_cuda_kernels
from runtime.models.blending import BlendFields
from runtime.models.cpu import scale_levels
from runtime.models.cuda.graphs import AsyncReadback, GraphedFunction
from runtime.models.cuda.streams import iter_on_stream
from runtime.models.full_resolution_ops import blend_frames, downsample_frame
from runtime.models.layers import prepare_for_inference
from runtime.models.sliding_window import iter_windows
from runtime.models.umad import diffusion
from runtime.models.umad.aligned_frames import (
    SOURCE_OFFSETS,
    TEMPORAL_RADIUS,
    AlignedFrames,
    FrameSequence,
    align_frames,
    compute_repeat_fields,
)
from runtime.models.umad.artefact_detection import ArtefactDetector, Artefacts, PairMeasurements, measure_ghost_ratio
from runtime.models.umad.damage_classifier import DamageClassifier, extract_patches, pool_logits
from runtime.models.umad.flicker import measure_log_luma_ratio
from runtime.models.umad.net import FULL_RESOLUTION_SOURCES, UmadNet
from runtime.models.umad.smoothing import denoise_frame
from runtime.models.vfi360.interpolator import apply_cubic_path, estimate_velocity_offset
from runtime.models.vfi360.net import FlowEstimate, FramePyramid
from runtime.models.vfi360.pairs import FlowEstimator, FramePair, PairMotion, SourceFrame, iter_frame_pairs
from runtime.video.frame import Frame

MAX_WORKING_HEIGHT = 320
"""The most rows that the network sees. 512 would take over twice the work, for about 0.2 dB on a damaged clip."""

_MIN_LOG2_SCALE, _MAX_LOG2_SCALE = -0.7, 2.8  # from the smallest scale in training to that of 2160 rows


class RestoredFrame(NamedTuple):
    """A restored frame, with the suppressor's inputs. h × w is the working size."""

    frame: Frame
    luma: Tensor  # [eyes, 1, h/4, w/4], in 0..1
    flow: Tensor  # [eyes, 2, h/8, w/8], to the next restored frame
    is_same_shot: Tensor  # bool [1]: whether the next frame belongs to the same shot


class _NetworkInput(NamedTuple):
    frames: AlignedFrames  # deflickered
    deflicker_gains: Tensor  # [1, 5, 1, 1], for FULL_RESOLUTION_SOURCES
    strength: Tensor  # [1, 1, 1, 1]


class _DiffusionStepOutput(NamedTuple):
    blend_fields: BlendFields
    luma: Tensor  # as in RestoredFrame
    states: list[Tensor]
    next_sample: Tensor


class Restorer:
    """Restores clips like `sample_frame` with `net`, at the strength that `classifier` sets.

    The sampler takes `step_count` diffusion steps, whose noise `seed` fixes.
    """

    def __init__(
        self, net: UmadNet, classifier: DamageClassifier, sample_frame: Frame, step_count: int, seed: int
    ) -> None:
        self._device = device = sample_frame.luma.device
        prepare_for_inference(net, device)
        prepare_for_inference(classifier, device)
        self._net, self._classifier, self._seed = net, classifier, seed
        self._flow_estimator = FlowEstimator(net.flow, sample_frame, MAX_WORKING_HEIGHT)
        self._region = self._flow_estimator.region
        self._noise_levels = diffusion.create_noise_levels(step_count, device)
        self._black_level = 0 if sample_frame.colour.full_range else 16 / 255
        self._packed_black = torch.tensor([self._black_level] * 4 + [128 / 255] * 2, device=device)[:, None, None]
        height, width = self._flow_estimator.working_size
        self._log2_scale = min(_MAX_LOG2_SCALE, max(_MIN_LOG2_SCALE, math.log2(sample_frame.luma.shape[1] / height)))
        self._zero_repeat_fields = torch.zeros(len(sample_frame.luma), 5, height // 2, width // 2, device=device)
        self._zero_sample = torch.zeros_like(self._zero_repeat_fields[:, :4])
        self._measurement_graph = GraphedFunction(self._measure_pair)
        self._repeat_graph = GraphedFunction(self._predict_repeat_fields)
        self._alignment_graph = GraphedFunction(self._align_and_deflicker)
        self._diffusion_graph = GraphedFunction(self._run_diffusion_step)

    def restore(self, frames: Iterable[Frame]) -> Iterator[RestoredFrame]:
        """Yield each of `frames` restored, reading TEMPORAL_RADIUS + 1 frames ahead (one more on CUDA)."""
        zero_states = self._net.create_states(len(self._zero_sample), self._zero_sample)
        initial_states = [zero_states] * (len(self._noise_levels) - 1)
        states = list(initial_states)
        detector = ArtefactDetector()
        measured_pairs = self._iter_measured_pairs(iter_frame_pairs(frames, self._flow_estimator))
        windows = iter_windows(iter_on_stream(measured_pairs, "flow", self._device), TEMPORAL_RADIUS)
        next(windows, None)  # centred on the boundary pair before the first frame
        for frame_number, window in enumerate(windows):
            pairs = [pair for pair, _ in window]
            outgoing, following = pairs[TEMPORAL_RADIUS : TEMPORAL_RADIUS + 2]
            # The newest pair's readback is still in flight, and waiting for it would leave the device idle.
            artefacts = detector.detect([PairMeasurements(*readback.values) for _, readback in window[:-1]])

            if frame_number == 0 and uses_cuda_kernels(self._device.type):
                self._interpolate_repeat(pairs)  # captures its graph now, and not at the first repeat during playback
            # On a GPU every frame takes the same path, so that live playback's cost does not depend on the clip.
            if artefacts.needs_network or self._device.type != "cpu" or uses_cuda_kernels("cpu"):
                frame, luma = self._restore_frame(pairs, artefacts, states)
            else:
                frame, luma = self._apply_gain(outgoing.first, artefacts.deflicker_gains[TEMPORAL_RADIUS])
            if not artefacts.needs_network:
                states = list(initial_states)

            # A repeat's replacement splits the double step after it in two.
            flow = (following if artefacts.is_next_repeat else outgoing).motion.coarse_flow
            if artefacts.is_repeat or artefacts.is_next_repeat:
                flow = flow / 2
            is_same_shot = ~outgoing.motion.is_cut.flatten()
            yield RestoredFrame(frame, luma, flow, is_same_shot)

    def _restore_frame(
        self, pairs: list[FramePair], artefacts: Artefacts, states: list[list[Tensor]]
    ) -> tuple[Frame, Tensor]:
        """Return the centre frame of `pairs` restored, and its luma as in RestoredFrame. `states` is updated."""
        previous_frame, frame, next_frame = (pairs[TEMPORAL_RADIUS + offset].first.frame for offset in (-1, 0, 1))
        repeat_fields = self._interpolate_repeat(pairs) if artefacts.is_repeat else self._zero_repeat_fields
        denoised_frame = denoise_frame(frame)
        network_input = self._build_network_input(pairs, denoised_frame, artefacts, repeat_fields)
        output = self._run_sampler(network_input, states, frame.index)
        sources = [frame, previous_frame, next_frame, previous_frame, denoised_frame]
        luma, chroma = blend_frames(sources, output.blend_fields)
        return replace(frame, luma=luma, chroma=chroma), output.luma

    def _apply_gain(self, source: SourceFrame, gain: float) -> tuple[Frame, Tensor]:
        """Return what `_restore_frame` would for a `source` that needs only its deflicker `gain`."""
        frame, black_luma = source.frame, 255 * self._black_level
        luma, chroma = scale_levels(frame.luma, black_luma, gain), scale_levels(frame.chroma, 128, gain)
        small_luma = torch.lerp(self._packed_black[0], F.avg_pool2d(source.pyramid.image[:, :1], 4), gain)
        return replace(frame, luma=luma, chroma=chroma), small_luma

    def _iter_measured_pairs(self, pairs: Iterable[FramePair]) -> Iterator[tuple[FramePair, AsyncReadback]]:
        previous, patches = None, list[Tensor]()
        for pair in pairs:
            images = [source.pyramid.image for source in (previous or pair.first, pair.first, pair.second)]
            new_patches = extract_patches(pair.second.frame.luma)
            patches = [patches[-1] if patches else new_patches, new_patches]
            yield pair, AsyncReadback(self._measurement_graph(images, patches, pair.estimate.flow, pair.motion))
            previous = pair.first

    def _measure_pair(self, images: list[Tensor], patches: list[Tensor], flow: Tensor, motion: PairMotion) -> Tensor:
        """Return the fields of PairMeasurements for the last two of three `images`, which have those `patches`."""
        ghost = measure_ghost_ratio(images, flow, self._region)
        first, second = (image[:, :1] - self._black_level for image in images[1:])
        log_luma_ratio = measure_log_luma_ratio(first, second, flow, self._region)
        damage = pool_logits(*self._classifier(*patches))
        values = motion.is_cut, motion.detail_change, motion.explained_change, log_luma_ratio, ghost, *damage
        return torch.cat([value.flatten() for value in values])

    def _interpolate_repeat(self, pairs: Sequence[FramePair]) -> Tensor:
        earlier, _, outgoing, following = pairs[TEMPORAL_RADIUS - 2 : TEMPORAL_RADIUS + 2]
        motions = [pair.motion for pair in (earlier, outgoing, following)]
        return self._repeat_graph(
            outgoing.first.pyramid, outgoing.second.pyramid, outgoing.estimate, earlier.estimate.flow, motions
        )

    def _predict_repeat_fields(
        self,
        first: FramePyramid,
        second: FramePyramid,
        estimate: FlowEstimate,
        earlier_flow: Tensor,
        motions: list[PairMotion],
    ) -> Tensor:
        region, (earlier, outgoing, following) = self._region, motions
        time = torch.full_like(outgoing.explained_change, 0.5)
        velocity_offsets = [
            estimate_velocity_offset(outgoing, earlier, -1, 2, region),
            estimate_velocity_offset(outgoing, following, 1, 2, region),
        ]
        midpoint = self._net.flow.refiner(first, second, estimate, time, region)
        midpoint = apply_cubic_path(midpoint, velocity_offsets, time, region)
        return compute_repeat_fields(midpoint, outgoing.is_cut, earlier_flow, region)

    def _build_network_input(
        self, pairs: list[FramePair], denoised_frame: Frame, artefacts: Artefacts, repeat_fields: Tensor
    ) -> _NetworkInput:
        sequence = FrameSequence(
            images=[pair.first.pyramid.image for pair in pairs],
            details=[pair.first.pyramid.details[0] for pair in pairs],
            flows=[pair.estimate.flow for pair in pairs[:-1]],
            is_cut=[pair.motion.is_cut for pair in pairs[:-1]],
        )
        priors = [artefacts.is_repeat, artefacts.ghost_weight, self._log2_scale, artefacts.strength]
        gains = [artefacts.deflicker_gains[TEMPORAL_RADIUS + offset] for offset in SOURCE_OFFSETS]
        scalars = torch.tensor([*priors, *gains], dtype=torch.float32).view(1, -1, 1, 1)
        scalars = scalars.to(self._device, non_blocking=self._device.type == "cuda")
        denoised_image = downsample_frame(denoised_frame, self._flow_estimator.working_size)
        return self._alignment_graph(sequence, denoised_image, repeat_fields, scalars)

    def _align_and_deflicker(
        self, sequence: FrameSequence, denoised_image: Tensor, repeat_fields: Tensor, scalars: Tensor
    ) -> _NetworkInput:
        priors, strength, gains = scalars.split([3, 1, len(SOURCE_OFFSETS)], 1)
        frames = align_frames(sequence, denoised_image, priors, repeat_fields, self._region)
        frames = frames._replace(images=torch.lerp(self._packed_black, frames.images, gains[:, :, None]))
        return _NetworkInput(frames, torch.stack([gains[:, source] for source in FULL_RESOLUTION_SOURCES], 1), strength)

    def _run_sampler(
        self, network_input: _NetworkInput, states: list[list[Tensor]], frame_index: int
    ) -> _DiffusionStepOutput:
        """Run every diffusion step. Each step has its own entry in `states`, which is updated in place."""
        sample = self._zero_sample
        if len(states) > 1:
            noise = np.random.default_rng([self._seed, frame_index]).standard_normal(sample.shape[1:], np.float32)
            sample = sample + torch.from_numpy(noise).to(self._device)
        for step in range(len(states)):
            output = self._diffusion_graph(network_input, sample, self._noise_levels[step : step + 2], states[step])
            states[step], sample = output.states, output.next_sample
        return output

    def _run_diffusion_step(
        self, network_input: _NetworkInput, sample: Tensor, noise_levels: Tensor, states: list[Tensor]
    ) -> _DiffusionStepOutput:
        (frames, gains, strength), (noise_level, next_noise_level) = network_input, noise_levels
        is_multi_step = len(self._noise_levels) > 2
        states = [state * frames.validity[:, :1, None] for state in states]  # reset after a cut
        noisy_residual = diffusion.scale_sample(sample, noise_level) if is_multi_step else sample
        fields, image, states = self._net(frames, noisy_residual, noise_level, states, self._region, strength)
        if is_multi_step:
            predicted_residual = (image[:, :4] - frames.images[:, 0, :4]) * diffusion.RESIDUAL_SCALE
            sample = diffusion.take_ddim_step(sample, predicted_residual, noise_level, next_noise_level)
        # The network's inputs were deflickered and the full-resolution frames are not, so fold the gains in.
        black_weight = (fields.weights * (1 - gains)).sum(1, keepdim=True)
        fields = fields._replace(
            weights=fields.weights * gains, offset=fields.offset.addcmul(black_weight, self._packed_black[3:])
        )
        return _DiffusionStepOutput(fields, F.avg_pool2d(image[:, :4].mean(1, keepdim=True), 2), states, sample)
