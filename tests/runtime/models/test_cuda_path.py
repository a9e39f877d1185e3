"""Whole conditions as a GPU runs them: fused, in half precision, as CUDA graphs and on separate streams."""

import gc
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from fractions import Fraction
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from runtime.acceleration import CAPTURE_LOCK
from runtime.conditions.registry import create_condition
from runtime.models.cuda import graphs, ops, streams
from runtime.models.umad import artefact_detection, restorer, suppressor
from testkit.synthetic_frames import generate_rotated_frames, generate_yaw_frames, is_same_frame, measure_luma_psnr
from tests.hardware import skip_or_fail
from tests.runtime.models.emulation import activate_backend

SHIFTS_WITH_REPEAT = [0, 3, 7, 7, 14, 18]


def transform_planes(frames, transform):
    return [replace(frame, luma=transform(frame.luma), chroma=transform(frame.chroma)) for frame in frames]


def to_stereo_180(frames):
    return [replace(frame, span_degrees=180) for frame in transform_planes(frames, lambda x: torch.cat(x.chunk(2, -1)))]


@pytest.mark.parametrize(("backend", "stereo"), [("fused", False), ("fused", True), ("graphs", True), ("torch", False)])
@pytest.mark.parametrize("kind", ["360vfi", "umad"])
def test_accelerated_condition_matches_the_cpu_path(kind, backend, stereo, device, damage_evidence, monkeypatch):
    frames, settings = generate_yaw_frames(SHIFTS_WITH_REPEAT), {"steps": 2} if stereo and kind == "umad" else {}
    frames = to_stereo_180(frames) if stereo else frames
    expected = list(create_condition(kind, settings, Fraction(30)).process(frames))
    activate_backend(device, backend)
    if device == "cpu":
        monkeypatch.setattr(graphs, "use_mixed_precision", lambda device: torch.autocast("cpu", torch.float16))
    actual = create_condition(kind, settings, Fraction(30)).process(transform_planes(frames, lambda x: x.to(device)))
    pairs = list(zip(transform_planes(actual, torch.Tensor.cpu), expected, strict=True))
    assert min(measure_luma_psnr(a, b) for a, b in pairs) > 48
    assert max((a.chroma.float() - b.chroma).abs().mean() for a, b in pairs) < 0.5
    if kind == "umad":
        torch.testing.assert_close(damage_evidence[-1], damage_evidence[len(frames) - 1], rtol=0.02, atol=0.1)


@pytest.mark.parametrize(("backend", "stereo"), [("fused", False), ("graphs", True), ("torch", False)])
def test_accelerated_chain_of_horizon_lock_and_contrast_matches_the_cpu_path(backend, stereo, device):
    frames = generate_rotated_frames([(0, 0, 0), (0, 2, 1), (1, 4, 2)])
    frames = to_stereo_180(frames) if stereo else frames
    settings = {"stages": [{"kind": "horizon_lock"}, {"kind": "contrast"}]}
    expected = list(create_condition("chain", settings, Fraction(30)).process(frames))
    activate_backend(device, backend)
    actual = create_condition("chain", settings, Fraction(30)).process(transform_planes(frames, lambda x: x.to(device)))
    pairs = list(zip(transform_planes(actual, torch.Tensor.cpu), expected, strict=True))
    assert min(measure_luma_psnr(a, b) for a, b in pairs) > 48
    assert max((a.chroma.float() - b.chroma).abs().mean() for a, b in pairs) < 0.5


def test_chain_on_streams_matches_its_stages_run_one_by_one():
    if not torch.cuda.is_available():
        skip_or_fail("cuda", "there is no CUDA device")
    activate_backend("cuda")
    small = generate_rotated_frames([(index, index / 2, 0) for index in range(20)])
    frames = transform_planes(small, lambda x: x.cuda().repeat_interleave(15, -1).repeat_interleave(15, -2))
    stages = [{"kind": kind} for kind in ("horizon_lock", "360vfi", "umad", "contrast")]
    expected, rate = frames, Fraction(30)
    for stage in stages:
        condition = create_condition(stage["kind"], {}, rate)
        expected, rate = list(condition.process(expected)), condition.output_rate
    actual = create_condition("chain", {"stages": stages}, Fraction(30)).process(frames)
    assert all(map(is_same_frame, actual, expected, strict=True))


@pytest.mark.parametrize("kind", ["360vfi", "umad", "horizon_lock"])
def test_closed_condition_frees_its_graphs_without_garbage_collection(kind):
    def count_graphed_functions():
        return sum(type(instance) is graphs.GraphedFunction for instance in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before, frames = (
            count_graphed_functions(),
            create_condition(kind, {}, Fraction(30)).process(generate_yaw_frames([0, 3])),
        )
        next(frames)
        assert count_graphed_functions() > before
        frames.close()
        assert count_graphed_functions() == before
    finally:
        gc.enable()


@pytest.mark.usefixtures("damage_evidence")
def test_streams_and_a_second_pass_change_no_pixel(monkeypatch):
    """At 4K the GPU lags far behind the host, so a missing synchronisation would change the output."""
    if not torch.cuda.is_available():
        skip_or_fail("cuda", "there is no CUDA device")
    activate_backend("cuda")
    small = generate_yaw_frames([*SHIFTS_WITH_REPEAT, *range(20, 140, 3)])
    frames = transform_planes(small, lambda x: x.cuda().repeat_interleave(15, -1).repeat_interleave(15, -2))
    condition = create_condition("umad", {}, Fraction(30))
    first, second = (list(condition.process(frames)) for _ in range(2))
    for module in (restorer, suppressor):
        monkeypatch.setattr(module, "iter_on_stream", lambda items, stream_name, device: iter(items))
    assert all(map(is_same_frame, first, second, strict=True))
    assert all(map(is_same_frame, first, condition.process(frames), strict=True))


@pytest.mark.parametrize("count", [0, 1, 4])
def test_stream_yields_an_item_only_after_waiting_for_its_event(count, monkeypatch):
    produced, waited, caller = [], [], Mock()
    caller.wait_event = waited.append
    activate_backend("cuda")
    monkeypatch.setattr(streams, "get_stream", lambda stream_name, device: Mock(record_event=lambda: len(produced)))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: caller)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    items = (produced.append(i) or i for i in range(count))
    observed = [
        (item, waited[-1], len(produced)) for item in streams.iter_on_stream(items, "test", torch.device("cuda"))
    ]
    assert observed == [(i, i + 1, min(i + 2, count)) for i in range(count)]


@pytest.mark.parametrize(("kind", "count"), [("360vfi", 4), ("umad", 2), ("horizon_lock", 2), ("contrast", 2)])
def test_condition_never_synchronises_with_its_device(kind, count, monkeypatch):
    """A CUDA graph forbids it. Meta tensors raise if a value is read, or if they are combined with a host tensor."""
    activate_backend("meta")
    monkeypatch.setattr(ops, "launch_kernel", lambda *arguments: None)
    monkeypatch.setattr(graphs, "ops", SimpleNamespace(can_use_cuda_kernels=lambda tensor: False))
    monkeypatch.setattr(torch, "autocast", lambda *arguments, **options: nullcontext())
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device: False)
    monkeypatch.setattr(restorer, "AsyncReadback", lambda tensor: SimpleNamespace(values=[1.0] * len(tensor)))
    monkeypatch.setattr(artefact_detection, "is_repeat", lambda *arguments, **options: True)
    frames = [
        replace(frame, luma=frame.luma.to("meta"), chroma=frame.chroma.to("meta"))
        for frame in generate_yaw_frames([0, 3])
    ]
    assert [frame.luma.is_meta for frame in create_condition(kind, {}, Fraction(30)).process(frames)] == [True] * count


def test_capture_splits_graphs_and_excludes_the_collector_and_the_decoder(monkeypatch):
    events = []

    @contextmanager
    def simulate_capture(graph, **options):
        events.append(("begin", options["pool"], gc.isenabled(), CAPTURE_LOCK.locked()))
        yield
        events.append("end")

    monkeypatch.setattr(torch.cuda, "graph", simulate_capture)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", lambda: "pool")
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: Mock(replay=lambda: events.append("replay")))
    monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", Mock(), raising=False)
    replay, _ = graphs.capture_graph(graphs.split_graph)
    replay()
    graphs.split_graph()
    assert events == [("begin", "pool", False, True), "end"] * 2 + ["replay"] * 2
    assert gc.isenabled() and not CAPTURE_LOCK.locked()
