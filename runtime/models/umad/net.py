"""U-MAD's restoration network: a U-Net of Mamba blocks, conditioned by UMSE, GCM and PTCM.

It predicts how to blend the full-resolution frame with its two nearest neighbours and a denoised copy of itself, and
an offset at the working size, to which four more neighbours contribute. In this module h × w is the packed size, half
the working size.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from runtime.models.blending import BlendFields
from runtime.models.cuda.graphs import split_graph
from runtime.models.layers import apply_activation, apply_softsign, concatenate_channels, create_conv3x3, init_to_zero
from runtime.models.sphere_region import SphereRegion
from runtime.models.umad import diffusion
from runtime.models.umad.aligned_frames import SOURCE_OFFSETS, AlignedFrames, unpack_image
from runtime.models.umad.blocks import STATE_COUNT, ContextModule, MambaBlock
from runtime.models.umad.smoothing import compute_chroma_correction
from runtime.models.vfi360.net import Vfi360Net

_STEM_CHANNELS, _STAGE_CHANNELS, _EMBEDDING_CHANNELS = 48, (32, 48, 64, 64), 16
_CONTEXT_STAGE = 1
_NEIGHBOUR_COUNT = len(SOURCE_OFFSETS) - 1

FULL_RESOLUTION_SOURCES = (0, 1, 2, _NEIGHBOUR_COUNT, 0)
"""Indices into SOURCE_OFFSETS: the current, previous and next frames, the unwarped previous, the denoised current."""

# A packed residual, the neighbours' weights, the low-pass weight, flow corrections, and the weights of two filters.
_HEAD_CHANNELS = [6, _NEIGHBOUR_COUNT, 1, 6, 1, 1]
_INFERENCE_GAINS = [0.75, 0.75, 0.75, 0.75, 1, 1]  # for the same outputs; held-out footage gains no more at 1
_MISMATCH_TOLERANCE = 12 / 255
_MAX_TRAINED_SCALE = 3.75  # full-resolution pixels per working pixel
_OUTPUT_SCALE = 0.1  # the corrections are small, so the optimiser's steps must be smaller
_FILTER_SCALE = 5  # a filter's weight is often close to 1


class UmadOutput(NamedTuple):
    """The network's output for a batch of frames."""

    blend_fields: BlendFields  # for FULL_RESOLUTION_SOURCES
    image: Tensor  # [n, 6, h, w]: the restored frame, packed
    states: list[Tensor]  # for the next call


class _BaseEstimate(NamedTuple):
    """The current frame with a detected repeat or ghost corrected, and how its neighbours differ from that."""

    image: Tensor  # [n, 6, h, w], packed
    deghost_weight: Tensor  # [n, 1, h, w]: of the unwarped previous frame in `image`; zero or negative
    residuals: Tensor  # [n, neighbours, 6, h, w]: each neighbour minus `image`; zero across a cut
    mismatches: Tensor  # [n, neighbours, h, w]: the local mean absolute luma residual


class UMSE(nn.Module):
    """The unified motion-structure embedding. If `use_flow` is False, its flow input is zero, for the ablation."""

    def __init__(self, use_flow: bool) -> None:
        super().__init__()
        self.use_flow = use_flow
        self.motion = nn.Sequential(create_conv3x3(8, _EMBEDDING_CHANNELS), nn.SiLU())
        self.structure = nn.Sequential(
            nn.Conv2d(_NEIGHBOUR_COUNT + 6, 32, 1), nn.SiLU(), nn.Conv2d(32, _EMBEDDING_CHANNELS, 1)
        )
        self.fuse = nn.Conv2d(2 * _EMBEDDING_CHANNELS, _EMBEDDING_CHANNELS, 1)

    def forward(self, frames: AlignedFrames, noise_level: Tensor, region: SphereRegion) -> Tensor:
        """Return the embedding [n, 16, h/2, w/2] of the flows and priors of `frames`, `noise_level` and latitude."""
        flows = F.avg_pool2d(frames.flows[:, 2:], 2) * self.use_flow
        flow_edges = flows - region.apply_box_blur(flows, 1)
        flow_features = concatenate_channels(apply_softsign(flows, 1), apply_softsign(flow_edges, 0.15))
        motion = region.apply_wrapped(self.motion, flow_features, 1)
        batch_size, _, height, _ = motion.shape
        priors = frames.priors, frames.validity, noise_level, region.get_distortion_map(height)
        structure = self.structure(torch.cat([prior.expand(batch_size, -1, height, 1) for prior in priors], 1))
        return self.fuse(concatenate_channels(motion, structure.expand_as(motion)))


class Backbone(nn.Module):
    """A U-Net with four encoder and four decoder stages, each a Mamba block, and additive skip connections."""

    def __init__(self) -> None:
        super().__init__()
        channel_pairs = list(zip((_STEM_CHANNELS, *_STAGE_CHANNELS), _STAGE_CHANNELS, strict=False))
        self.down = nn.ModuleList(nn.Conv2d(outer, inner, 2, 2) for outer, inner in channel_pairs)
        self.up = nn.ModuleList(nn.ConvTranspose2d(inner, outer, 2, 2) for outer, inner in channel_pairs)
        self.encoder = nn.ModuleList(MambaBlock(channels, _EMBEDDING_CHANNELS) for channels in _STAGE_CHANNELS)
        self.decoder = nn.ModuleList(MambaBlock(channels, _EMBEDDING_CHANNELS) for channels in _STAGE_CHANNELS)

    def forward(
        self, x: Tensor, embedding: Tensor, context: Tensor | float, states: list[Tensor], region: SphereRegion
    ) -> tuple[Tensor, list[Tensor]]:
        """Return features like `x` [n, 48, h, w], and the next `states` of the eight Mamba blocks.

        UMSE's `embedding` enters every stage, and `context` [n, 48, h/4, w/4] is added at the second encoder stage.
        """
        embeddings = [embedding, *(F.avg_pool2d(embedding, 2**stage) for stage in range(1, len(_STAGE_CHANNELS)))]
        states, skips = list(states), []
        for stage, (down, block) in enumerate(zip(self.down, self.encoder, strict=True)):
            skips.append(x)
            x = down(x) + context if stage == _CONTEXT_STAGE else down(x)
            x, states[stage] = block(x, embeddings[stage], states[stage], region)
        for stage in reversed(range(len(_STAGE_CHANNELS))):
            x, states[-1 - stage] = self.decoder[stage](x, embeddings[stage], states[-1 - stage], region)
            x = skips[stage] + self.up[stage](x)
        return x, states


class ResidualBlocks(nn.Module):
    """`block_count` residual pairs of convolutions at the packed size, which is the scale of a codec's artefacts."""

    def __init__(self, block_count: int) -> None:
        super().__init__()
        channels = _STEM_CHANNELS
        self.pairs = nn.ModuleList(
            nn.Sequential(create_conv3x3(channels, channels), nn.ReLU(inplace=True), create_conv3x3(channels, channels))
            for _ in range(block_count)
        )

    def forward(self, x: Tensor) -> Tensor:
        """Return features of the same shape as `x` [n, 48, h, w]."""
        for pair in self.pairs:
            x = x + pair(x)
        return x


class UmadNet(nn.Module):
    """The whole network, with a frozen 360VFI for flow. `umse`, `context` and `flow_injection` enable those parts."""

    def __init__(self, umse: bool = True, context: bool = True, flow_injection: bool = True) -> None:
        super().__init__()
        self.flow = Vfi360Net().requires_grad_(False)
        self.umse = UMSE(flow_injection) if umse else None
        self.gcm = ContextModule(2, _STAGE_CHANNELS[_CONTEXT_STAGE]) if context else None
        self.ptcm = ContextModule(2, _STAGE_CHANNELS[_CONTEXT_STAGE]) if context else None
        self.stem = nn.Sequential(create_conv3x3(72, _STEM_CHANNELS), ResidualBlocks(2))
        self.backbone = Backbone()
        self.output_blocks = ResidualBlocks(2)
        self.head = init_to_zero(create_conv3x3(_STEM_CHANNELS, sum(_HEAD_CHANNELS)))

    def create_states(self, batch_size: int, template: Tensor) -> list[Tensor]:
        """Return the initial states for `batch_size` clips whose packed images are like `template` [..., h, w]."""
        height, width = template.shape[-2:]
        states = [
            template.new_zeros(batch_size, STATE_COUNT, height >> depth, width >> depth, channels)
            for depth, channels in enumerate(_STAGE_CHANNELS, 1)
        ]
        return [*states, *states[::-1]]

    def forward(
        self,
        frames: AlignedFrames,
        noisy_residual: Tensor,
        noise_level: Tensor,
        states: list[Tensor],
        region: SphereRegion,
        strength: Tensor | None = None,
    ) -> UmadOutput:
        """Restore `frames`, given the diffusion's `noisy_residual` [n, 4, h, w] at `noise_level` and previous `states`.

        A batch may hold consecutive frames, time first. In playback, `strength` (0 to 1) scales the correction.
        """
        base = _compute_base_estimate(frames, region)

        x = _build_stem_input(base, noisy_residual, frames, region)
        split_graph()
        x = region.apply_wrapped(self.stem, x, 5)
        split_graph()
        embedding = x.new_zeros(len(x), _EMBEDDING_CHANNELS, x.shape[2] // 2, x.shape[3] // 2)
        if self.umse is not None:
            embedding = self.umse(frames, noise_level, region)
        context = self._compute_context(frames, region)
        x, states = self.backbone(x, embedding, context, states, region)
        split_graph()
        x = apply_activation(region.apply_wrapped(self.output_blocks, x, 4))
        split_graph()
        prediction = region.apply_wrapped(self.head, x, 1).to(torch.float32, memory_format=torch.contiguous_format)

        outputs: Sequence[Tensor] = (_OUTPUT_SCALE * prediction).split(_HEAD_CHANNELS, 1)
        if strength is not None:
            outputs = [output * (gain * strength) for output, gain in zip(outputs, _INFERENCE_GAINS, strict=True)]
        return UmadOutput(*_decode_outputs(outputs, base, frames, region), states)

    def _compute_context(self, frames: AlignedFrames, region: SphereRegion) -> Tensor | float:
        """Return GCM's global mean over the previous and current frames, plus PTCM's map of the next two."""
        if self.gcm is None or self.ptcm is None:
            return 0.0
        thumbnails = frames.thumbnails.split(3, 1)
        return self.gcm(thumbnails[:2], region).mean((2, 3), keepdim=True) + self.ptcm(thumbnails[2:], region)


def _compute_base_estimate(frames: AlignedFrames, region: SphereRegion) -> _BaseEstimate:
    ghost_weight = frames.priors[:, 1:2]
    deghost_weight = (-ghost_weight / (1 - ghost_weight / 2) * frames.validity[:, -1:]).expand_as(frames.next_weight)
    current, _, following, *_, unwarped_previous = frames.images.unbind(1)
    image = torch.lerp(current, following, frames.next_weight) + deghost_weight * (unwarped_previous - current)
    residuals = (frames.images[:, 1:] - image[:, None]) * frames.validity[:, :, None]
    mismatches = region.apply_box_blur(residuals[:, :, :4].abs().mean(2), 1)
    return _BaseEstimate(image, deghost_weight, residuals, mismatches)


def _build_stem_input(
    base: _BaseEstimate, noisy_residual: Tensor, frames: AlignedFrames, region: SphereRegion
) -> Tensor:
    """Return the stem's 72 input channels, each normalised to about unit range."""
    luma, chroma = base.image[:, :4], base.image[:, 4:]
    yuv = torch.cat([luma.mean(1, keepdim=True), chroma], 1)
    local_mean = region.apply_box_blur(yuv, 1)
    residuals = torch.cat([luma - local_mean[:, :1], chroma - local_mean[:, 1:], base.residuals.flatten(1, 2)], 1)
    magnitudes = torch.cat([residuals[:, :4].abs().mean(1, keepdim=True), base.mismatches[:, :-1]], 1)
    repeat_and_scale = frames.priors[:, ::2].expand(-1, -1, *base.image.shape[2:])
    # Downsampling by more than in training hides noise. This gain, of up to 2, was chosen on noisy 1080p footage.
    excess_scale = (frames.priors[:, 2:] * math.log(2)).exp() - _MAX_TRAINED_SCALE
    denoising = frames.denoising_residual * (1 + excess_scale.clamp(0, 1))
    denoising_magnitudes = torch.cat([planes.abs().mean(1, keepdim=True) for planes in denoising.split(4, 1)], 1)
    return concatenate_channels(
        apply_softsign(residuals, 0.06) * 3,
        (magnitudes + 3e-3).log() + 4.3,
        noisy_residual,
        yuv * 2 - 1,
        repeat_and_scale,
        apply_softsign(denoising, 0.01) * 3,
        (region.apply_box_blur(denoising_magnitudes, 2) + 3e-4).log() + 6.3,
    )


def _decode_outputs(
    outputs: Sequence[Tensor], base: _BaseEstimate, frames: AlignedFrames, region: SphereRegion
) -> tuple[BlendFields, Tensor]:
    """Convert the head's scaled `outputs` to full-resolution blend fields and the packed restored image."""
    is_repeat, ghost_weight, _ = frames.priors.split(1, 1)
    residual, neighbour_weights, low_pass_weight, flow_deltas, denoised_weight, chroma_weight = outputs

    # Where alignment has failed, even a small weight would be visible. Repeats and ghosts need their neighbours anyway.
    uncertainty = (base.mismatches / _MISMATCH_TOLERANCE).square() * ((1 - is_repeat) * (ghost_weight == 0))
    neighbour_weights = neighbour_weights * frames.validity / (1 + uncertainty)
    corrections = neighbour_weights[:, :, None] * base.residuals
    previous_weight, next_weight, unwarped_weight = (
        neighbour_weights[:, source - 1 : source] for source in FULL_RESOLUTION_SOURCES[1:-1]
    )
    base_weight = 1 - (previous_weight + next_weight + unwarped_weight)
    # More than `base_weight` would give the current frame a negative weight, and add its noise back. The denoised copy
    # is not warped, so a repeat cannot use it.
    denoised_weight = (_FILTER_SCALE * denoised_weight).minimum(base_weight).relu() * (1 - is_repeat)

    # The packed result is `blended`, from the sources that are blended at full resolution, plus `offset` from the rest.
    offset = corrections[:, 2:-1].sum(1) + residual / diffusion.RESIDUAL_SCALE
    near_corrections = corrections[:, 0] + corrections[:, 1] + corrections[:, -1]
    blended = near_corrections + base.image.addcmul(denoised_weight, frames.denoising_residual)
    chroma_correction = compute_chroma_correction((blended + offset).detach(), region)
    offset = offset + F.pad((_FILTER_SCALE * chroma_weight).relu() * chroma_correction, (0, 0, 0, 0, 4, 0))

    # The same blend as one weight for each of FULL_RESOLUTION_SOURCES.
    next_weight = next_weight + base_weight * frames.next_weight
    unwarped_weight = unwarped_weight + base_weight * base.deghost_weight
    weights = torch.cat([previous_weight, next_weight, unwarped_weight, denoised_weight], 1)
    # `low_pass_weight` replaces part of the full-resolution blend with `blended`, which has no finer detail.
    weights = torch.cat([1 - weights.sum(1, keepdim=True), weights], 1) * (1 - low_pass_weight)

    upsampled = region.upsample_2x(torch.cat([weights, 2 * frames.flows + flow_deltas, low_pass_weight], 1))
    weights, flows, low_pass_weight = upsampled.split([len(FULL_RESOLUTION_SOURCES), 6, 1], 1)
    yuv_offset = torch.addcmul(unpack_image(offset, region), low_pass_weight, unpack_image(blended, region))
    return BlendFields(weights, flows, yuv_offset), blended + offset
