"""The 360VFI network: an encoder for each frame, a matcher for each pair, and a refiner for each output time.

Images are YUV in 0..1 at the working size, h × w. A flow is (right, down) in pixels of its own grid.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from runtime.models.alignment import RESIDUAL_FLOW_CHANNELS, estimate_residual_flow, extract_detail
from runtime.models.blending import BlendFields
from runtime.models.layers import apply_activation, apply_softsign, concatenate_channels, create_conv3x3
from runtime.models.sampling import correlate_features, upsample_flow, warp_image
from runtime.models.sphere_region import SphereRegion
from runtime.models.vfi360.blocks import DistortionGuard, OmniFTB

FEATURE_CHANNELS = 32
KEY_CHANNELS = 16  # the features that go into the cost volume
HIDDEN_CHANNELS = 8  # the state that is passed from level to level, and then to the refiner
SEARCH_RADIUS = 4  # of the cost volume, in pixels of a pyramid level


class FramePyramid(NamedTuple):
    """The encoder's output for a batch of frames."""

    image: Tensor  # [n, YUV, h, w]
    details: list[Tensor]  # high-pass luma, with one channel, at 1, 1/2, 1/4 … of the working size
    features: list[Tensor]  # with FEATURE_CHANNELS, at 1/4, 1/8 … of the working size

    def select_batch(self, indices: slice | Tensor) -> FramePyramid:
        """Return the pyramids of the frames at `indices` in the batch."""
        details, features = [x[indices] for x in self.details], [x[indices] for x in self.features]
        return FramePyramid(self.image[indices], details, features)


class FlowEstimate(NamedTuple):
    """The matcher's output, on the grid of the frame halfway through a pair. The last level's is h/2 × w/2."""

    flow: Tensor  # [n, 2, ·, ·], from the first frame to the second
    hidden: Tensor  # [n, HIDDEN_CHANNELS, ·, ·]


class InterpolationFields(NamedTuple):
    """The refiner's output, which defines one new frame in terms of its two neighbours."""

    flow_to_first: Tensor  # [n, 2, h, w]
    flow_to_second: Tensor  # [n, 2, h, w]
    second_weight: Tensor  # [n, 1, h, w]: of the second frame, in the warped blend
    static_weight: Tensor  # [n, 1, h, w]: of the unwarped blend, for static content behind or in front of the motion
    luma_residual: Tensor  # [n, 1, h, w]: the low frequencies of a moving translucent layer over static detail

    def to_blend_fields(self, time: Tensor) -> BlendFields:
        """Return fields for the sources (first warped, second warped, first, second) at `time` [n, 1, 1, 1] in 0..1."""
        warped_weight = 1 - self.static_weight
        weights = [
            warped_weight * (1 - self.second_weight),
            warped_weight * self.second_weight,
            self.static_weight * (1 - time),
            self.static_weight * time,
        ]
        return BlendFields(
            weights=torch.cat(weights, 1),
            flows=torch.cat([self.flow_to_first, self.flow_to_second], 1),
            offset=F.pad(self.luma_residual, (0, 0, 0, 0, 0, 2)),
        )


class Encoder(nn.Module):
    """Extracts features at one pyramid level. If `is_deformable` is False, its DistortionGuard ignores latitude."""

    def __init__(self, is_deformable: bool) -> None:
        super().__init__()
        self.half_size_conv = nn.Conv2d(4, 16, 4, 2, 1)
        self.quarter_size_conv = nn.Conv2d(16, FEATURE_CHANNELS, 4, 2, 1)
        self.distortion_guard = DistortionGuard(FEATURE_CHANNELS, is_deformable)
        self.output_conv = create_conv3x3(FEATURE_CHANNELS, FEATURE_CHANNELS)

    def forward(self, image: Tensor, detail: Tensor, region: SphereRegion) -> Tensor:
        """Return [n, FEATURE_CHANNELS, h/4, w/4] from `image` [n, YUV, h, w] and its `detail` [n, 1, h, w]."""
        x = concatenate_channels((image - 0.5) * 4, apply_softsign(detail, 0.02) * 2)
        x = region.apply_wrapped(self._downsample_features, x, 4)
        x = self.distortion_guard(x, region)
        return region.apply_wrapped(self.output_conv, x, 1)

    def _downsample_features(self, x: Tensor) -> Tensor:
        return apply_activation(self.quarter_size_conv(apply_activation(self.half_size_conv(x))))


class Matcher(nn.Module):
    """Corrects the flow at one pyramid level and upsamples it. All levels share its weights; `use_dft` is OmniFTB's."""

    displacements: Tensor  # [3, (2 × SEARCH_RADIUS + 1)², 1, 1]: (dx, dy, 1) for each channel of the cost volume
    _OUTPUT_CHANNELS = (2, 4, 4 * 9, HIDDEN_CHANNELS * 4)

    def __init__(self, use_dft: bool) -> None:
        super().__init__()
        offsets = torch.arange(-SEARCH_RADIUS, SEARCH_RADIUS + 1.0)
        displacements = F.pad(torch.cartesian_prod(offsets, offsets).flip(1), (0, 1), value=1).T[..., None, None]
        self.register_buffer("displacements", displacements, persistent=False)
        self.inverse_temperature = nn.Parameter(torch.tensor(1.0))
        in_channels = 2 * FEATURE_CHANNELS + len(offsets) ** 2 + RESIDUAL_FLOW_CHANNELS + 2 + 2 + 4 + HIDDEN_CHANNELS
        self.block = OmniFTB(in_channels, 64, (1, 2, 1, 3, 1, 1), sum(self._OUTPUT_CHANNELS), use_dft)

    def forward(
        self, first: FramePyramid, second: FramePyramid, level: int, prior: FlowEstimate, region: SphereRegion
    ) -> FlowEstimate:
        """Refine `prior`, which is the size of the features of `first` and `second` at `level`, and upsample it."""
        flow = prior.flow.detach()

        # Three proposed corrections: the cost volume's soft argmax, Lucas-Kanade's estimates, and the local mean.
        features0, features1 = _warp_to_midpoint(first.features[level], second.features[level], flow, region)
        keys0, keys1 = (F.normalize(features[:, :KEY_CHANNELS], eps=0.1) for features in (features0, features1))
        cost_volume = correlate_features(keys0, keys1, SEARCH_RADIUS, region.wraps_longitude)
        with torch.autocast(flow.device.type, enabled=False):
            logits = cost_volume.float() * (10 * self.inverse_temperature)
            # Written out, because torch's softmax across planar channels is several times slower on a CPU.
            sums = F.conv2d((logits - logits.detach().amax(1, keepdim=True)).exp(), self.displacements)
            soft_argmax = sums[:, :2] / sums[:, 2:]
        fine_flow = 2 * region.upsample_2x(flow)
        details = _warp_to_midpoint(first.details[level + 1], second.details[level + 1], fine_flow, region)
        residual_flow = estimate_residual_flow(*details, flow, region)
        to_local_mean = region.apply_box_blur(flow, 3) - flow

        flow_features = torch.cat([flow, to_local_mean], 1)
        inputs = [
            features0 + features1,
            features0 - features1,
            cost_volume * 2,
            residual_flow,
            soft_argmax,
            to_local_mean.clamp(-4, 4),
            apply_softsign(flow_features, 0.1),
            prior.hidden,
        ]
        flow_delta, gains, upsampling_logits, hidden = (
            self.block(inputs, region).float().split(self._OUTPUT_CHANNELS, 1)
        )

        flow = flow + flow_delta
        proposals = torch.cat([residual_flow[:, :4], soft_argmax, to_local_mean], 1)
        flow = flow + _sum_proposals(proposals, gains)
        return FlowEstimate(upsample_flow(flow, upsampling_logits, region.wraps_longitude), F.pixel_shuffle(hidden, 2))


def _warp_to_midpoint(first: Tensor, second: Tensor, flow: Tensor, region: SphereRegion) -> tuple[Tensor, Tensor]:
    return warp_image(first, flow * -0.5, region.wraps_longitude), warp_image(
        second, flow * 0.5, region.wraps_longitude
    )


def _sum_proposals(proposals: Tensor, gains: Tensor) -> Tensor:
    """Return the sum of the flow corrections `proposals` [n, 2k, h, w], weighted by `gains` [n, k, h, w] + 0.3."""
    return ((gains + 0.3)[:, :, None] * proposals.unflatten(1, (-1, 2))).sum(1)


class Refiner(nn.Module):
    """Moves a pair's flow to one time, refines it there, and resolves occlusions. `use_dft` is OmniFTB's."""

    def __init__(self, use_dft: bool) -> None:
        super().__init__()
        in_channels = 3 * 4 + 4 + RESIDUAL_FLOW_CHANNELS + 9 + HIDDEN_CHANNELS
        self.block = OmniFTB(in_channels, 32, (1, 2, 4, 1), 4 * 5 + 4, use_dft)

    def forward(
        self, first: FramePyramid, second: FramePyramid, estimate: FlowEstimate, time: Tensor, region: SphereRegion
    ) -> InterpolationFields:
        """Return the fields for `time` [n, 1, 1, 1], from 0 at `first` to 1 at `second`, given their `estimate`."""
        # Resample the estimate from the midpoint's grid to the grid at `time`.
        midpoint_flow, wraps_longitude = estimate.flow.detach(), region.wraps_longitude
        to_midpoint = (0.5 - time) * warp_image(midpoint_flow, (0.5 - time) * midpoint_flow, wraps_longitude)
        flow, hidden = warp_image(torch.cat(estimate, 1), to_midpoint, wraps_longitude).split([2, HIDDEN_CHANNELS], 1)
        fine_flow = 2 * region.upsample_2x(flow)

        inputs, residual_flow, warp_effect = self._build_inputs(first, second, flow, fine_flow, time, region)
        output = self.block([*inputs, hidden], region).float()
        # The first 20 channels are five fields at the working size, and the rest are at half of it.
        flow_delta, path_offset, weight_logit = F.pixel_shuffle(output[:, :20], 2).split([2, 2, 1], 1)
        gains, static_logit, residual_logit = output[:, 20:22], output[:, 22:23], output[:, 23:]

        correction = _sum_proposals(residual_flow[:, :4], gains)
        static_weight = (3 * static_logit - 3).sigmoid()
        luma_residual = static_weight * (3 * residual_logit).sigmoid() * F.avg_pool2d(warp_effect, 2)
        upsampled = region.upsample_2x(torch.cat([correction, static_weight, luma_residual], 1))
        correction, static_weight, luma_residual = upsampled.split([2, 1, 1], 1)

        fine_flow = fine_flow + 2 * correction + flow_delta
        path_offset = path_offset * (4 * time * (1 - time))  # zero at both source frames
        second_weight = (3 * weight_logit + time.logit(1e-4)).sigmoid()
        flow_to_first, flow_to_second = path_offset - time * fine_flow, path_offset + (1 - time) * fine_flow
        return InterpolationFields(flow_to_first, flow_to_second, second_weight, static_weight, luma_residual)

    @staticmethod
    @torch.no_grad()
    def _build_inputs(
        first: FramePyramid, second: FramePyramid, flow: Tensor, fine_flow: Tensor, time: Tensor, region: SphereRegion
    ) -> tuple[list[Tensor], Tensor, Tensor]:
        """Return the block's inputs, the Lucas-Kanade estimates, and the warped minus the unwarped blend of luma."""
        wraps_longitude = region.wraps_longitude
        warped0 = warp_image(torch.cat([first.image, first.details[0]], 1), -time * fine_flow, wraps_longitude)
        warped1 = warp_image(torch.cat([second.image, second.details[0]], 1), (1 - time) * fine_flow, wraps_longitude)
        luma0, chroma0, detail0 = warped0.split([1, 2, 1], 1)
        luma1, chroma1, detail1 = warped1.split([1, 2, 1], 1)
        residual_flow = estimate_residual_flow(detail0, detail1, flow, region)
        to_local_mean = region.apply_box_blur(flow, 2) - flow

        unwarped0 = torch.cat([first.image[:, :1], first.details[0]], 1)
        unwarped_change = torch.cat([second.image[:, :1], second.details[0]], 1) - unwarped0
        warp_effect = torch.lerp(luma0, luma1, time) - torch.addcmul(unwarped0[:, :1], unwarped_change[:, :1], time)
        fine_residuals = F.pixel_unshuffle(torch.cat([detail0, detail1, luma1 - luma0], 1), 2)
        coarse_residuals = F.avg_pool2d(torch.cat([chroma1 - chroma0, unwarped_change.abs()], 1), 2)
        inputs = [
            apply_softsign(torch.cat([fine_residuals, coarse_residuals], 1), 0.03) * 2,
            residual_flow,
            to_local_mean.clamp(-4, 4),
            apply_softsign(flow, 0.5),
            F.avg_pool2d(luma0 + luma1, 2) * 2 - 2,  # brightness
            (2 * time - 1).expand_as(flow[:, :1]),
            (2 * time - 1) * to_local_mean.clamp(-4, 4),
            residual_flow[:, 4:5] - residual_flow[:, 6:],  # the log ratio of texture to mismatch
        ]
        return inputs, residual_flow, warp_effect


class Vfi360Net(nn.Module):
    """The whole network. `distortion_guard` and `omni_ftb` enable the paper's two uses of latitude."""

    def __init__(self, distortion_guard: bool = True, omni_ftb: bool = True) -> None:
        super().__init__()
        self.encoder = Encoder(distortion_guard)
        self.matcher = Matcher(omni_ftb)
        self.refiner = Refiner(omni_ftb)

    def encode(self, image: Tensor, region: SphereRegion) -> FramePyramid:
        """Return the pyramid of `image` [n, YUV, h, w]: at least three levels, down to 16 rows when h is 512."""
        level_count = max(3, (image.shape[2] // 32).bit_length() - 1)
        images = [image]
        for _ in range(level_count):
            images.append(region.apply_wrapped(_downsample_2x, images[-1], 2))
        details = [extract_detail(level_image[:, :1], region) for level_image in images]
        features = [self.encoder(images[level], details[level], region) for level in range(level_count)]
        return FramePyramid(image, details, features)

    def match(self, first: FramePyramid, second: FramePyramid, region: SphereRegion) -> list[FlowEstimate]:
        """Return the estimate of the flow from `first` to `second` after each level, from coarse to fine."""
        batch_size, _, height, width = first.features[-1].shape
        zeros = first.image.new_zeros(batch_size, 2 + HIDDEN_CHANNELS, height, width)
        estimates = [FlowEstimate(zeros[:, :2], zeros[:, 2:])]
        for level in reversed(range(len(first.features))):
            estimates.append(self.matcher(first, second, level, estimates[-1], region))
        return estimates[1:]


def _downsample_2x(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=0.5, mode="bilinear", antialias=True)
