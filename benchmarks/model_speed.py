"""Times each condition beside RIFE in one run, from decoded planes to output planes, on the GPU if there is one.

It first counts each condition's launches and bytes on the fused backend, which needs no GPU.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import chain, islice

import torch

from benchmarks import peers
from benchmarks.model_work import count_work
from benchmarks.samples import print_table
from runtime.acceleration import Backend, get_acceleration, set_acceleration
from runtime.conditions.registry import create_condition
from runtime.device import select_device
from runtime.models.cuda.graphs import capture_graph
from runtime.selftest.gpu_detection import detect_compute_device
from runtime.selftest.report import SOURCE_FPS
from runtime.selftest.workload import NOISE_SIGMA, PAN_WITH_REPEAT, UNEVEN_PAN, generate_frames, time_steps
from runtime.video.colour import to_rgb

# The condition's kind and settings, and its output frames and new frames for each source frame.
CONDITIONS: dict[str, tuple[str, dict[str, object], int, int]] = {
    "original": ("original", {}, 1, 1),
    "360vfi, 30 to 60 fps": ("360vfi", {"fps": 60}, 2, 1),
    "360vfi, 30 to 90 fps": ("360vfi", {"fps": 90}, 3, 2),
    "360vfi, 30 to 120 fps": ("360vfi", {"fps": 120}, 4, 3),
    "umad, restoration alone": ("umad", {"suppression": 0}, 1, 1),
    "umad, both stages": ("umad", {}, 1, 1),
    "umad, every sixth frame repeated": ("umad", {}, 1, 1),
    "umad, clean clip": ("umad", {}, 1, 1),
}
COUNTED_CONDITIONS = ("360vfi, 30 to 60 fps", "360vfi, 30 to 90 fps", "umad, both stages")
WORK_HEADER = ("Method", "Launches", "GB moved", "Convolution GFLOP", "Graphs", "Most GB in one", "Most GFLOP in one")
TIMING_HEADER = ("Method", "Backend", "p50 ms", "p99 ms", "Start s", "Memory GB")


def create_step(name: str, size: tuple[int, int], device: torch.device) -> Callable[[], object]:
    """Return a function that takes one more source frame of `size` through the entry `name` of CONDITIONS."""
    kind, settings, output_count, _ = CONDITIONS[name]
    shifts = PAN_WITH_REPEAT if name.endswith("repeated") else UNEVEN_PAN
    frames = generate_frames(size, device, shifts, 0 if name.endswith("clean clip") else NOISE_SIGMA)
    outputs = create_condition(kind, settings, Fraction(SOURCE_FPS)).process(frames)
    return lambda: list(islice(outputs, output_count))


def count_condition(name: str, size: tuple[int, int]) -> list[object]:
    """Return the row of WORK_HEADER for one source frame, after the pipeline has filled."""
    with count_work() as counter:
        step = create_step(name, size, torch.device("cpu"))
        for _ in range(3):
            counter.reset()
            step()
    total, graphs = counter.total, counter.graphs
    largest = max(graph.byte_count for graph in graphs) / 1e9, max(graph.flop_count for graph in graphs) / 1e9
    return [name, total.launches, total.byte_count / 1e9, total.flop_count / 1e9, len(graphs), *largest]


def measure_step(step: Callable[[], object], new_frame_count: int, repeats: int, device: torch.device) -> list[float]:
    """Return p50 and p99 in milliseconds for each new frame, the first step's seconds, and the peak memory in GB."""
    timing, start_seconds = time_steps(step, device, repeats)
    return [timing.p50_ms / new_frame_count, timing.p99_ms / new_frame_count, start_seconds, timing.memory_gb]


def time_conditions(size: tuple[int, int], repeats: int, backends: Sequence[Backend]) -> Iterator[list[object]]:
    """Yield a row of TIMING_HEADER for each condition on each of `backends`."""
    device = select_device()
    for backend in backends:
        set_acceleration(replace(get_acceleration(), backend=backend))
        for name, (*_, new_frame_count) in CONDITIONS.items():
            yield [name, backend, *measure_step(create_step(name, size, device), new_frame_count, repeats, device)]


def time_peers(size: tuple[int, int], repeats: int, versions: Sequence[str]) -> Iterator[list[object]]:
    """Yield a row of TIMING_HEADER for each of RIFE's `versions`."""
    device = select_device()
    pair = [to_rgb(frame) for frame in islice(generate_frames(size, device), 2)]
    if "4.0" in versions:
        yield ["RIFE 4.0", "torch", *measure_step(partial(peers.load_rife_4_0(device), *pair), 1, repeats, device)]
    if "4.6" in versions:
        is_cuda = device.type == "cuda"
        images = [image.half() if is_cuda else image for image in pair]
        step: Callable[[], object] = partial(peers.load_rife_4_6(images[0]), *images)
        if is_cuda:
            step()
            step, _ = capture_graph(step)
        yield ["RIFE 4.6", "graphs" if is_cuda else "torch", *measure_step(step, 1, repeats, device)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="3840x2160", help="7680x4320 for 8K")
    parser.add_argument("--repeats", type=int, default=300 if torch.cuda.is_available() else 5)
    parser.add_argument("--rife", nargs="*", default=["4.0", "4.6"], choices=["4.0", "4.6"], help="the peers to time")
    parser.add_argument("--backends", nargs="+", choices=["fused", "graphs", "torch"], help="default: the self-test's")
    parser.add_argument("--only", choices=["counts", "times"])
    options = parser.parse_args()
    width, height = size = tuple(map(int, options.size.split("x")))
    if options.only != "times":
        print(f"{width}×{height}, counted for each source frame\n")
        print_table(WORK_HEADER, (count_condition(name, size) for name in COUNTED_CONDITIONS))
    if options.only != "counts":
        is_cpu = select_device().type == "cpu"
        machine = f"{torch.get_num_threads()} CPU threads" if is_cpu else detect_compute_device().name
        print(f"\n{width}×{height} on {machine}, for each new frame\n")
        rows = time_conditions(size, options.repeats, options.backends or [get_acceleration().backend])
        print_table(TIMING_HEADER, chain(rows, time_peers(size, options.repeats, options.rife)))


if __name__ == "__main__":
    main()
