"""U-MAD's training task: crops of seven consecutive frames, and the paper's three losses."""

import numpy as np
import torch
from torch import Tensor

from runtime.models.blending import BlendFields, blend_sources
from runtime.models.layers import use_mixed_precision
from runtime.models.sampling import warp_image
from runtime.models.sphere_region import SphereRegion
from runtime.models.umad import diffusion
from runtime.models.umad.aligned_frames import AlignedFrames
from runtime.models.umad.net import UmadNet
from runtime.training.loop import ReplayBuffer, TrainingTask
from runtime.training.media_loader import SEGMENT_FRAMES, VideoSegment
from runtime.training.scenes import TextureSet
from runtime.training.umad_clips import MAX_RESOLUTION_RATIO, UmadExample, generate_example
from runtime.training.umad_images import PATCH_SIZE

_CROP_FRAMES = 7
_SMALL_CROP_SIZE, _LARGE_CROP_SIZE = 64, 96  # small crops give more variety, and large ones more interior pixels
_PATCH_MARGIN = 8  # flow is unreliable at a patch's edges
_LOSS_WEIGHTS = {"reconstruction": 1.0, "temporal": 0.5, "flow": 0.1}
_MAX_FLOW_PIXELS = 64
_CHARBONNIER_EPSILON = 0.1  # larger than a codec's errors, so that the loss is quadratic for them


class UmadTask(TrainingTask):
    """Trains `net` on clips that `rng` generates from `texture_set` or crops from `segments`, and then degrades."""

    net: UmadNet

    def __init__(
        self, net: UmadNet, texture_set: TextureSet, segments: list[VideoSegment], rng: np.random.Generator
    ) -> None:
        self.net, self.rng = net, rng
        self._replay_buffer = ReplayBuffer(
            lambda: generate_example(rng, texture_set, segments, net.flow), 28, rng, capacity=240
        )

    def sample_examples(self, batch_size: int, fraction_done: float) -> list[tuple[Tensor, ...]]:
        """Return enough seven-frame crops for `batch_size` frames. They are larger once `fraction_done` passes 0.85."""
        size = _LARGE_CROP_SIZE if fraction_done > 0.85 else _SMALL_CROP_SIZE
        return [self._crop_example(self._replay_buffer.sample(), size) for _ in range(-(-batch_size // _CROP_FRAMES))]

    def _crop_example(self, example: UmadExample, size: int) -> tuple[Tensor, ...]:
        """Return a random, randomly flipped crop of `example`, `size` pixels square, as `compute_losses` unpacks it."""
        rng = self.rng
        start = int(rng.integers(SEGMENT_FRAMES - _CROP_FRAMES + 1))
        top, left = (8 * rng.integers(_PATCH_MARGIN // 8, (PATCH_SIZE - _PATCH_MARGIN - size) // 8 + 1, 2)).tolist()
        flipped_axes = [axis for axis in (-2, -1) if rng.random() < 0.5]

        def crop_tensor(x: Tensor, extra_frames: int = 0) -> Tensor:
            width = x.shape[-1]
            rows, columns = (
                slice(edge * width // PATCH_SIZE, (edge + size) * width // PATCH_SIZE) for edge in (top, left)
            )
            indices = torch.arange(start - extra_frames, start + _CROP_FRAMES + extra_frames).clamp(
                0, SEGMENT_FRAMES - 1
            )
            return x[..., rows, columns].index_select(0, indices).flip(flipped_axes)

        def crop_packed(x: Tensor) -> Tensor:
            luma_channels = torch.arange(4).view(2, 2).flip(flipped_axes).flatten().tolist()
            return crop_tensor(x)[..., [*luma_channels, 4, 5], :, :]

        def crop_flows(x: Tensor) -> Tensor:
            signs = [-1 if axis in flipped_axes else 1 for axis in (-1, -2)]
            return crop_tensor(x) * torch.tensor(signs * (x.shape[1] // 2))[:, None, None]

        frames, frame_range = example.frames, slice(start, start + _CROP_FRAMES)
        cropped_frames = AlignedFrames(
            images=crop_packed(frames.images),
            denoising_residual=crop_packed(frames.denoising_residual),
            flows=crop_flows(frames.flows),
            next_weight=crop_tensor(frames.next_weight),
            validity=frames.validity[frame_range],
            priors=frames.priors[frame_range],
            thumbnails=crop_tensor(frames.thumbnails),
        )
        # The loss uses one full-resolution pixel of each working pixel, at a random phase.
        ratio = MAX_RESOLUTION_RATIO
        row, column = rng.integers(ratio, size=2).tolist()
        phase = (torch.tensor([column, row]) + 0.5) / ratio - 0.5
        lumas = crop_tensor(example.lumas, extra_frames=1)
        unwarped = [lumas[:_CROP_FRAMES], crop_tensor(example.denoised_lumas), crop_tensor(example.clean_lumas)]
        edges = torch.tensor(np.interp([top, top + size], [0, PATCH_SIZE], example.latitude_edges)).float()
        noise_level = 1.0 if rng.random() < 0.9 else rng.integers(1, diffusion.MAX_STEPS) / diffusion.MAX_STEPS
        return (
            *cropped_frames,
            lumas,
            torch.cat([luma[..., row::ratio, column::ratio] for luma in unwarped], 1),
            phase.view(2, 1, 1).expand(_CROP_FRAMES, 2, 1, 1),
            crop_packed(example.clean_images),
            crop_flows(example.true_flows),
            (-edges.flip(0) if -2 in flipped_axes else edges).expand(_CROP_FRAMES, 2),
            torch.tensor(noise_level).float().expand(_CROP_FRAMES, 1, 1, 1),
            torch.from_numpy(rng.standard_normal((_CROP_FRAMES, 4, size // 2, size // 2), np.float32)),
        )

    def compute_losses(self, *batch: Tensor) -> dict[str, Tensor]:
        """Return the weighted loss terms for `batch`, whose tensors are [clips, frames, ...]."""
        clip_count = len(batch[0])
        *fields, lumas, subsampled_lumas, phase, clean_images, true_flows, edges, noise_level, noise = (
            x.transpose(0, 1).flatten(0, 1).float() for x in batch
        )
        frames, region = AlignedFrames(*fields), SphereRegion(edges)
        true_residual = (clean_images[:, :4] - frames.images[:, 0, :4]) * diffusion.RESIDUAL_SCALE
        noisy_residual = diffusion.scale_sample(diffusion.add_noise(true_residual, noise, noise_level), noise_level)
        with use_mixed_precision(clean_images.device):
            output = self.net(
                frames, noisy_residual, noise_level, self.net.create_states(clip_count, clean_images), region
            )

        *unwarped_sources, clean_luma = subsampled_lumas.split(1, 1)
        warped_sources = lumas[clip_count:-clip_count], lumas[: -2 * clip_count], lumas[2 * clip_count :]
        restored_luma = _sample_blended_luma([*warped_sources, *unwarped_sources], output.blend_fields, phase, region)
        luma_error = restored_luma - clean_luma / 255
        # Warping the error instead of the image does not penalise real change, such as a disocclusion.
        flow_to_previous = output.blend_fields.flows[clip_count:, 2:4].detach()
        temporal_error = luma_error[clip_count:] - warp_image(luma_error[:-clip_count], flow_to_previous, False)
        has_true_flow = (2 * true_flows.abs() < _MAX_FLOW_PIXELS) * (1 - frames.priors[:, :1])
        # The network may shift the current frame, so its neighbours' flows are taken relative to that shift.
        flows = output.blend_fields.flows[..., ::2, ::2]
        relative_flows = flows[:, 2:] - flows[:, :2].repeat(1, 2, 1, 1)
        flow_error = (relative_flows - 2 * true_flows.nan_to_num()).abs() * has_true_flow
        luma_loss = _compute_charbonnier(luma_error, 4)
        chroma_loss = _compute_charbonnier(output.image[:, 4:] - clean_images[:, 4:], 2)
        reconstruction = (luma_loss + 2 * chroma_loss) / 3
        # Frames are weighted as in a mean of decibels, so that heavy damage does not dominate.
        frame_weights = 0.005 / (reconstruction.detach() + 0.00015)
        pair_weights = frame_weights[clip_count:].minimum(frame_weights[:-clip_count])
        terms = {
            "reconstruction": reconstruction * frame_weights,
            "temporal": _compute_charbonnier(temporal_error, 4) / 3 * pair_weights,
            "flow": flow_error / _MAX_FLOW_PIXELS,
        }
        return {name: _LOSS_WEIGHTS[name] * term.mean() for name, term in terms.items()}


def _sample_blended_luma(sources: list[Tensor], fields: BlendFields, phase: Tensor, region: SphereRegion) -> Tensor:
    """Return the full-resolution blend of `sources`, sampled at `phase` (right, down) from each working pixel's centre.

    `phase` is not an input of the network, which would otherwise learn to shift the image.
    """
    height, width = fields.offset.shape[2:]
    offset = warp_image(fields.offset[:, :1], phase.expand(-1, -1, height, width), False)  # the other fields are smooth
    shifted_fields = BlendFields(fields.weights / 255, fields.flows + phase.repeat(1, 3, 1, 1), offset)
    return blend_sources(sources, shifted_fields, (height, width), region) + offset


def _compute_charbonnier(error: Tensor, margin: int) -> Tensor:
    """Return each frame's mean loss on `error`, without the `margin` pixels at the edges, which may have no match."""
    interior = error[..., margin:-margin, margin:-margin]
    return ((interior.square() + _CHARBONNIER_EPSILON**2).sqrt() - _CHARBONNIER_EPSILON).mean((1, 2, 3))
