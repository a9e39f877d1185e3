"""Measures the RGB WS-PSNR of dropped frames, interpolated by 360VFI and its peers from frames 1 and 3 away."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from benchmarks import peers
from benchmarks.samples import CLIPS, clip_path, left_eye, print_table
from runtime.training.evaluate_vfi360 import InterpolationCase, MidpointInterpolator, blend_neighbours, list_clip_cases
from runtime.training.metrics import compute_ws_psnr
from runtime.video.colour import to_rgb
from runtime.video.metadata.clip import open_clip

CPU = torch.device("cpu")
DEFAULT_CLIPS = ("overpass_car.mp4", "cellblock_walk.mp4", "iceland_geyser_tb.ts")
Method = Callable[[InterpolationCase], Tensor]


def read_cases(name: str, gap: int, max_count: int) -> list[InterpolationCase]:
    """Return up to `max_count` left-eye cases from the sample clip `name`, with neighbours `gap` frames away."""
    cases = (read_case() for read_case in list_clip_cases(open_clip(clip_path(name), CLIPS[name]), gap, max_count, CPU))
    return [
        replace(case, kept_frames=[left_eye(frame) for frame in case.kept_frames], ground_truth=case.ground_truth[:1])
        for case in cases
    ]


def blend_to_8_bits(case: InterpolationCase) -> Tensor:
    """Return the RGB of the mean of the neighbours of `case` as a playable frame, which 360VFI's output also is."""
    first, second = case.neighbours
    luma, chroma = (
        ((a / 2 + b / 2).round().byte()) for a, b in ((first.luma, second.luma), (first.chroma, second.chroma))
    )
    return to_rgb(replace(first, luma=luma, chroma=chroma))


def load_peer_methods() -> dict[str, Method]:
    """Return the peers by name."""
    rife = peers.load_rife_4_0(CPU)
    minterpolate = "minterpolate=fps=60:mc_mode=aobmc:vsbmc=1:scd=none"
    return {
        "OpenCV's DIS flow": lambda case: peers.interpolate_with_dis(*case.neighbours),
        "FFmpeg's `minterpolate`": lambda case: to_rgb(peers.apply_ffmpeg_filters(case.kept_frames, minterpolate)[3]),
        "RIFE 4.0": lambda case: rife(*map(to_rgb, case.neighbours)),
    }


def iter_rows(methods: dict[str, Method], columns: list[list[InterpolationCase]]) -> Iterator[list[object]]:
    """Yield a table row for each of `methods`: its mean score on the cases of each of `columns`, and overall."""
    for name, method in methods.items():
        scores = [fmean(compute_ws_psnr(method(case), case.ground_truth) for case in cases) for cases in columns]
        yield [name, *scores, fmean(scores)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--frames", type=int, default=4, help="for each clip and gap")
    parser.add_argument("--clips", nargs="+", default=DEFAULT_CLIPS, choices=CLIPS)
    parser.add_argument("--gaps", type=int, nargs="+", default=[1, 3])
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    interpolate = MidpointInterpolator(options.weights)
    methods: dict[str, Method] = {"Blend": blend_neighbours, "Blend, in 8 bits": blend_to_8_bits}
    methods |= {} if options.no_peers else load_peer_methods()
    methods["360VFI, given two frames"] = lambda case: interpolate(case.neighbours)
    methods["360VFI, as it plays a clip"] = lambda case: interpolate(case.kept_frames)
    columns = {
        f"{Path(name).stem} {gap}": read_cases(name, gap, options.frames)
        for name in options.clips
        for gap in options.gaps
    }
    print_table(["Method", *columns, "Mean"], iter_rows(methods, list(columns.values())))


if __name__ == "__main__":
    main()
