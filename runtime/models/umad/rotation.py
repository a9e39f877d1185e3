"""Estimates the camera's rotation from optical flow, independently of its translation.

Translation moves each point along the great circle through the heading, by an amount that depends on its depth. Flow
normal to those circles is due to rotation alone. So a rotation is fitted to that component for each of many candidate
headings, and the fits are averaged with a softmax that favours the best.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from runtime.geometry.equirect import get_pixel_angles, to_directions

_HEADING_COUNT = 96
_GRID_HEIGHT = 16
_REWEIGHTING_ITERATIONS = 4
_MIN_ERROR_RADIANS = math.radians(0.01)
_NOISE_LEVEL_RADIANS = math.radians(0.03)


def compute_noise_gate(angle: Tensor) -> Tensor:
    """Return a gain that rises from 0 to 1 as `angle` (radians) passes the noise level of an estimated rotation."""
    return 1 - (-((angle / _NOISE_LEVEL_RADIANS) ** 4)).exp()


def _sample_hemisphere(count: int, device: torch.device) -> Tensor:
    """Return `count` evenly spread unit vectors. Opposite headings have the same circles, so a hemisphere suffices."""
    positions = torch.arange(count, device=device) + 0.5
    return to_directions(positions * math.pi * (3 - math.sqrt(5)), (positions / count).asin())


def _solve_symmetric_3x3(matrices: Tensor, targets: Tensor) -> Tensor:
    """Use Cramer's rule, because torch's solver synchronises with the host, which a CUDA graph forbids."""
    adjugate = torch.linalg.cross(matrices.roll(-1, -2), matrices.roll(-2, -2))
    determinant = (adjugate[..., 0, :] * matrices[..., 0, :]).sum(-1, keepdim=True)
    return (adjugate * targets[..., None, :]).sum(-1) / determinant


class RotationEstimator:
    """A robust fit of camera rotation to the flow of clips that cover `span_degrees` of longitude, on `device`."""

    def __init__(self, span_degrees: int, device: torch.device) -> None:
        self._grid_size = size = _GRID_HEIGHT, _GRID_HEIGHT * span_degrees // 180
        longitude, latitude = get_pixel_angles(*size, span_degrees, device)
        points = to_directions(longitude, latitude).flatten(0, 1)
        east = to_directions(longitude + math.pi / 2, 0 * latitude) * latitude.cos()[..., None]
        south = to_directions(longitude, latitude - math.pi / 2)
        self._areas = latitude.cos().expand(size).flatten()
        headings = _sample_hemisphere(_HEADING_COUNT, device)
        normals = F.normalize(torch.linalg.cross(headings[:, None], points[None]), dim=-1)
        self._flow_to_normal = torch.stack([(normals * axis.flatten(0, 1)).sum(-1) for axis in (east, south)])
        # Of the normal flow with respect to rotation, as [headings, 3, points]: a CPU sums fastest along the last axis.
        self._jacobians = torch.linalg.cross(points[None], normals).mT.contiguous()
        self._damping = torch.eye(3, device=device) * 1e-4

    def __call__(self, flow: Tensor) -> Tensor:
        """Return the image's rotation as an axis-angle vector [3] in radians, from `flow` [eyes, 2, h, w] in pixels."""
        angular_flow = F.adaptive_avg_pool2d(flow.mean(0), self._grid_size) * (math.pi / flow.shape[2])
        normal_flow = (self._flow_to_normal * angular_flow.flatten(1)[:, None]).sum(0)  # [headings, points]
        weights = self._areas.expand_as(normal_flow)
        for _ in range(_REWEIGHTING_ITERATIONS):
            weighted = self._jacobians * weights[:, None]
            matrices = (weighted[:, None] * self._jacobians[:, :, None]).mean(-1) + self._damping
            rotations = _solve_symmetric_3x3(matrices, (weighted * normal_flow[:, None]).mean(-1))
            errors = (normal_flow - (self._jacobians * rotations[..., None]).sum(1)).abs()
            mean_error = (errors * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True) + _MIN_ERROR_RADIANS
            weights = self._areas / (1 + (errors / mean_error).square())
        mean_log_error = ((errors + _MIN_ERROR_RADIANS).log() * self._areas).sum(1) / self._areas.sum()
        return ((-30 * mean_log_error).softmax(0)[:, None] * rotations).sum(0)
