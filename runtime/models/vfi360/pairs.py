"""Optical flow and cut detection for both models. Each frame is encoded once, and each pair is matched once."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from runtime.geometry.equirect import average_over_sphere
from runtime.models.cuda.graphs import GraphedFunction
from runtime.models.full_resolution_ops import downsample_frame
from runtime.models.layers import prepare_for_inference
from runtime.models.sampling import warp_image
from runtime.models.sphere_region import WORKING_HEIGHT, SphereRegion, get_working_size
from runtime.models.vfi360.net import HIDDEN_CHANNELS, FlowEstimate, FramePyramid, Vfi360Net
from runtime.video.frame import Frame

# After alignment, a cut has both a low correlation and a large difference. A fade or noise has only one of them.
_CUT_MAX_CORRELATION = 0.42
_CUT_MIN_DIFFERENCE = 8 / 255
_IDENTICAL_MAX_DIFFERENCE = 0.25 / 255


class PairMotion(NamedTuple):
    """A summary of a pair's motion. The scalars are [1, 1, 1, 1] on the device, so that the host never waits."""

    coarse_flow: Tensor  # [eyes, 2, h/8, w/8], in its own pixels; zero at a cut and between identical frames
    is_cut: Tensor
    is_identical: Tensor
    detail_change: Tensor  # the mean squared difference between the frames' high-pass luma
    explained_change: Tensor  # the part of `detail_change` that warping by the flow removes


class FlowEstimator:
    """Runs the encoder and the matcher of `net` on frames with the size, span and device of `sample_frame`.

    Frames are downsampled to at most `max_height` rows.
    """

    def __init__(self, net: Vfi360Net, sample_frame: Frame, max_height: int = WORKING_HEIGHT) -> None:
        device, span_degrees = sample_frame.luma.device, sample_frame.span_degrees
        prepare_for_inference(net, device)
        self.net = net
        self.region = SphereRegion.from_span(span_degrees, device)
        self.working_size = get_working_size(sample_frame.luma.shape[1], span_degrees, max_height)
        self.encode, self.match = GraphedFunction(self._encode_image), GraphedFunction(self._match_pair)

    def _encode_image(self, image: Tensor) -> FramePyramid:
        return self.net.encode(image, self.region)

    def _match_pair(self, first: FramePyramid, second: FramePyramid) -> tuple[FlowEstimate, PairMotion]:
        estimate = self.net.match(first, second, self.region)[-1]
        # Channel 0 is the detail, and the rest are YUV.
        unaligned0, unaligned1 = (
            torch.cat([pyramid.details[1], F.avg_pool2d(pyramid.image, 2)], 1) for pyramid in (first, second)
        )
        aligned0 = warp_image(unaligned0, estimate.flow * -0.5, self.region.wraps_longitude, "bicubic")
        aligned1 = warp_image(unaligned1, estimate.flow * 0.5, self.region.wraps_longitude, "bicubic")
        is_uncorrelated = correlate_detail(aligned0[:, :1], aligned1[:, :1]) < _CUT_MAX_CORRELATION
        is_cut = is_uncorrelated & (3 * _average_all((aligned0 - aligned1)[:, 1:].abs()) > _CUT_MIN_DIFFERENCE)
        is_identical = (first.image - second.image).abs().max() < _IDENTICAL_MAX_DIFFERENCE
        change = _average_all((unaligned0[:, :1] - unaligned1[:, :1]).square())
        explained_change = (change - _average_all((aligned0 - aligned1)[:, :1].square())) * ~is_cut
        is_cut, is_identical, change, explained_change = (
            scalar.view(1, 1, 1, 1) for scalar in (is_cut, is_identical, change, explained_change)
        )
        coarse_flow = F.avg_pool2d(estimate.flow, 4) / 4 * ~(is_cut | is_identical)
        return estimate, PairMotion(coarse_flow, is_cut, is_identical, change, explained_change)


def _average_all(values: Tensor) -> Tensor:
    return average_over_sphere(values).mean()


def correlate_detail(first: Tensor, second: Tensor) -> Tensor:
    """Return the correlation of the high-pass images `first` and `second` [n, 1, h, w], as a scalar.

    Values are clamped first, so that a caption or a logo cannot dominate.
    """
    first, second = first.clamp(-0.03, 0.03), second.clamp(-0.03, 0.03)
    return _average_all(first * second) / (_average_all(first * first) * _average_all(second * second) + 1e-14).sqrt()


class SourceFrame:
    """A source `frame`, which `flow_estimator` encodes on first use."""

    def __init__(self, frame: Frame, flow_estimator: FlowEstimator) -> None:
        self.frame, self.flow_estimator = frame, flow_estimator

    @cached_property
    def pyramid(self) -> FramePyramid:
        """The encoder's output for this frame."""
        return self.flow_estimator.encode(downsample_frame(self.frame, self.flow_estimator.working_size))


class FramePair:
    """The consecutive frames `first` and `second`, matched on first use. At a clip's boundary they are one object."""

    def __init__(self, first: SourceFrame, second: SourceFrame) -> None:
        self.first, self.second = first, second
        self.is_boundary = first is second

    @property
    def estimate(self) -> FlowEstimate:
        """The matcher's output, at half the working size."""
        return self._match_result[0]

    @property
    def motion(self) -> PairMotion:
        """The coarse flow, and the results of cut detection."""
        return self._match_result[1]

    @cached_property
    def _match_result(self) -> tuple[FlowEstimate, PairMotion]:
        if not self.is_boundary:
            return self.first.flow_estimator.match(self.first.pyramid, self.second.pyramid)
        zeros = torch.zeros_like(self.first.pyramid.image[:, :1, ::2, ::2]).repeat(1, 2 + HIDDEN_CHANNELS, 1, 1)
        zero = zeros[:1, :1, :1, :1]
        motion = PairMotion(zeros[:, :2, ::4, ::4], zero == 0, zero == 0, zero, zero)
        return FlowEstimate(zeros[:, :2], zeros[:, 2:]), motion


def iter_frame_pairs(frames: Iterable[Frame], flow_estimator: FlowEstimator) -> Iterator[FramePair]:
    """Yield the consecutive pairs of `frames`, for `flow_estimator` to match.

    The first and the last frame are also paired with themselves, and those boundary pairs count as cuts.
    """
    previous = None
    for frame in frames:
        source = SourceFrame(frame, flow_estimator)
        yield FramePair(previous or source, source)
        previous = source
    if previous:
        yield FramePair(previous, previous)
