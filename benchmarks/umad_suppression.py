"""Measures the effect of U-MAD's suppression on clean clips, with metrics that are independent of our models."""

import argparse
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.samples import CLIPS, print_table
from benchmarks.umad_quality import compute_mean_ws_psnr, read_first_frames
from runtime.geometry.equirect import get_row_weights
from runtime.models.umad.damage_classifier import DamageClassifier
from runtime.models.umad.net import UmadNet
from runtime.models.umad.restorer import Restorer
from runtime.models.umad.suppressor import Suppressor
from runtime.models.weights_io import get_weights_path, load_weights
from runtime.training.metrics import compute_ws_psnr
from runtime.video.colour import to_rgb
from runtime.video.frame import Frame
from runtime.video.inspection.motion import compute_equirect_flow, measure_motion

FRAME_RATE = 30
SLOW_DEGREES_PER_SECOND = 5


def compute_slow_masks(frames: list[Frame]) -> list[np.ndarray]:
    """Return a mask for each pair of `frames`: the pixel's relative solid angle where DIS flow is slow, else 0."""
    height, width = frames[0].luma.shape[1:]
    lumas = [cv2.resize(frame.luma[0].numpy(), (512, 256), interpolation=cv2.INTER_AREA) for frame in frames]
    cos_latitude = get_row_weights(256).numpy() / get_row_weights(256).max().item()
    flows = (compute_equirect_flow(*pair) * (180 / 256 * FRAME_RATE) for pair in pairwise(lumas))
    slow = (
        (np.hypot(flow[..., 0] * cos_latitude, flow[..., 1]) < SLOW_DEGREES_PER_SECOND) * cos_latitude for flow in flows
    )
    return [cv2.resize(mask, (width, height)) for mask in slow]


def measure_detail(frames: list[Frame], masks: list[np.ndarray]) -> float:
    """Return the sum of the absolute luma Laplacian of `frames`, weighted by `masks`."""
    edges = (np.abs(cv2.Laplacian(frame.luma[0].numpy(), cv2.CV_32F, ksize=3)) for frame in frames)
    return sum(float((edge * mask).sum()) for edge, mask in zip(edges, masks, strict=False))


def compute_thumbnail_psnr(frame: Frame, reference: Frame) -> float:
    """Return the WS-PSNR of `frame` against `reference`, both reduced to 16×8, in decibels."""
    return compute_ws_psnr(*(F.adaptive_avg_pool2d(to_rgb(source), (8, 16)) for source in (frame, reference)))


def iter_rows(options: argparse.Namespace) -> Iterator[list[object]]:
    """Yield a table row for each clip and strength in `options`."""
    net = load_weights(UmadNet, get_weights_path("umad", options.weights))
    classifier = load_weights(DamageClassifier, get_weights_path("damage"))
    for name in options.clips:
        clean = read_first_frames(name, options.frames)
        restored = list(Restorer(net, classifier, clean[0], 1, 0).restore(clean))
        before, masks = measure_motion(clean), compute_slow_masks(clean)
        for strength in options.strengths:
            suppressed = list(Suppressor(clean[0], strength, FRAME_RATE).suppress(restored))
            after = measure_motion(suppressed)
            yield [
                Path(name).stem,
                strength,
                100 * (after.motion_energy / before.motion_energy - 1),
                100 * (after.flow_deg_per_s / before.flow_deg_per_s - 1),
                100 * measure_detail(suppressed, masks) / measure_detail(clean, masks),
                fmean(map(compute_thumbnail_psnr, suppressed, clean, strict=True)),
                compute_mean_ws_psnr(suppressed, clean),
            ]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--frames", type=int, default=48)
    parser.add_argument("--clips", nargs="+", default=list(CLIPS)[:3], choices=CLIPS)
    parser.add_argument("--strengths", nargs="+", type=float, default=[0.25, 0.5, 0.75, 1.0])
    header = ["Clip", "Strength", "Motion energy, %", "Flow, %", "Detail kept where slow, %", "16×8, dB", "WS-PSNR"]
    print_table(header, iter_rows(parser.parse_args()))


if __name__ == "__main__":
    main()
