"""The comparisons of fast paths with their references. Each runs in a child process, since it may crash or hang."""

import faulthandler
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from protocols.common.errors import SealegsError
from runtime.acceleration import Acceleration, set_acceleration
from runtime.conditions.registry import create_condition
from runtime.selftest.report import INTERPOLATED_FPS, SOURCE_FPS, ConditionTiming
from runtime.selftest.workload import NOISE_SIGMA, PAN_WITH_REPEAT, generate_frames, time_steps
from runtime.video.codec.decode import decode_frames
from runtime.video.codec.encode import write_video
from runtime.video.frame import Frame
from runtime.video.metadata.clip import open_clip

MODEL_KINDS = ("360vfi", "umad")
TIMED_KINDS = ("original", "vignette", *MODEL_KINDS)
MIN_MODEL_PSNR_DB = 48  # about one level; rounding in half precision leaves over 60 dB
_MAX_TIMING_SAMPLES, _MAX_TIMING_SECONDS = 200, 3
_VIEW_PIXELS = 512
_CPU = torch.device("cpu")


class ProbeRequest(BaseModel):
    """One comparison, with the fast paths in `acceleration`, on frames of `frame_size`."""

    probe: Literal["reference", "backend", "timing", "nvdec", "interop"]
    acceleration: Acceleration
    frame_size: tuple[int, int]
    directory: Path  # shared by one self-test's probes


class ProbeResult(BaseModel):
    """What a probe measured or, if it did not pass, the reason."""

    passed: bool
    detail: str
    timings: dict[str, ConditionTiming] = {}


def save_reference(request: ProbeRequest) -> ProbeResult:
    """Save each model's output on the CPU in `request.directory`, for `probe_backend` to compare with."""
    for kind in MODEL_KINDS:
        torch.save(_run_model(kind, request.frame_size, _CPU), request.directory / f"{kind}.pt")
    return ProbeResult(passed=True, detail="")


def probe_backend(request: ProbeRequest) -> ProbeResult:
    """Compare both models on the requested backend with the saved reference and, if they agree, time them."""
    device, results = torch.device(request.acceleration.device_type), []
    for kind in MODEL_KINDS:
        expected = torch.load(request.directory / f"{kind}.pt", weights_only=True)
        psnr_db = compute_min_psnr(_run_model(kind, request.frame_size, device), expected)
        if psnr_db < MIN_MODEL_PSNR_DB:
            detail = f"{kind} gave a wrong result: {psnr_db:.1f} dB from the CPU's (limit {MIN_MODEL_PSNR_DB})."
            return ProbeResult(passed=False, detail=detail)
        results.append(f"{kind} {psnr_db:.1f} dB")
    detail = f"It agrees with the CPU: {', '.join(results)}."
    return ProbeResult(passed=True, detail=detail, timings=time_conditions(request).timings)


def time_conditions(request: ProbeRequest) -> ProbeResult:
    """Time each bundled condition on the requested backend."""
    device = torch.device(request.acceleration.device_type)
    timings = {kind: _time_condition(kind, request.frame_size, device) for kind in TIMED_KINDS}
    return ProbeResult(passed=True, detail="", timings=timings)


def probe_nvdec(request: ProbeRequest) -> ProbeResult:
    """Compare NVDEC with software decoding on a short H.264 clip."""
    path = request.directory / "clip.mp4"
    write_video(path, _generate_test_frames(request.frame_size, _CPU), SOURCE_FPS)
    video = open_clip(path)
    actual = list(decode_frames(video, request.acceleration.device_type, use_nvdec=True))
    return _compare_exactly(
        _copy_planes_to_host(actual), _copy_planes_to_host(decode_frames(video)), "software decoding"
    )


def probe_interop(request: ProbeRequest) -> ProbeResult:
    """Compare views drawn from planes that were copied within the GPU with views of planes copied through the host."""
    from OpenGL import GL

    from runtime.geometry.pose import EyeView, Pose
    from runtime.render.context import open_offscreen_context
    from runtime.render.gl import create_framebuffer, create_texture, read_pixels
    from runtime.render.renderer import EyeRenderer, RenderScene

    frames = _generate_test_frames(request.frame_size, torch.device(request.acceleration.device_type))

    def draw_views(interop: bool) -> Iterator[Tensor]:
        set_acceleration(replace(request.acceleration, interop=interop))
        renderer = EyeRenderer(_VIEW_PIXELS)
        for frame in frames:
            renderer.draw(RenderScene(Pose(), frame), EyeView(Pose(), (-1, -1, 1, 1)), 0)
            yield torch.from_numpy(np.array(read_pixels(_VIEW_PIXELS, _VIEW_PIXELS)))
        renderer.release_clip_textures()

    with open_offscreen_context():
        create_framebuffer(create_texture(_VIEW_PIXELS, _VIEW_PIXELS, GL.GL_RGBA8))
        GL.glViewport(0, 0, _VIEW_PIXELS, _VIEW_PIXELS)
        expected = list(draw_views(interop=False))
        return _compare_exactly(list(draw_views(interop=True)), expected, "a copy through the host")


def compute_min_psnr(actual: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """Return the lowest PSNR in dB among corresponding uint8 planes, capped at 100."""
    errors = [(a.float() - b).square_().mean() for a, b in zip(actual, expected, strict=True)]
    return min(100, float(10 * (255**2 / max(errors)).log10()))


def _compare_exactly(actual: Sequence[Tensor], expected: Sequence[Tensor], reference_name: str) -> ProbeResult:
    if all(map(torch.equal, actual, expected, strict=True)):
        return ProbeResult(passed=True, detail=f"It is identical to {reference_name}.")
    psnr_db = compute_min_psnr(actual, expected)
    return ProbeResult(passed=False, detail=f"It gave a wrong result: {psnr_db:.1f} dB from {reference_name}.")


def _generate_test_frames(size: tuple[int, int], device: torch.device) -> list[Frame]:
    return list(islice(generate_frames(size, device, PAN_WITH_REPEAT, NOISE_SIGMA), len(PAN_WITH_REPEAT)))


def _copy_planes_to_host(frames: Iterable[Frame]) -> list[Tensor]:
    return [plane.cpu() for frame in frames for plane in (frame.luma, frame.chroma)]


def _run_model(kind: str, size: tuple[int, int], device: torch.device) -> list[Tensor]:
    condition = create_condition(kind, {}, Fraction(SOURCE_FPS))
    return _copy_planes_to_host(condition.process(_generate_test_frames(size, device)))


def _time_condition(kind: str, size: tuple[int, int], device: torch.device) -> ConditionTiming:
    condition = create_condition(kind, {"fps": INTERPOLATED_FPS} if kind == "360vfi" else {}, Fraction(SOURCE_FPS))
    outputs, output_count = (
        condition.process(generate_frames(size, device, noise_sigma=NOISE_SIGMA)),
        int(condition.output_rate / SOURCE_FPS),
    )
    timing, _ = time_steps(
        lambda: list(islice(outputs, output_count)), device, _MAX_TIMING_SAMPLES, _MAX_TIMING_SECONDS
    )
    return timing


_PROBES: dict[str, Callable[[ProbeRequest], ProbeResult]] = {
    "reference": save_reference,
    "backend": probe_backend,
    "timing": time_conditions,
    "nvdec": probe_nvdec,
    "interop": probe_interop,
}


def execute_probe(request: ProbeRequest) -> ProbeResult:
    """Activate the fast paths of `request` and run its probe in this process. An exception is a failed result."""
    set_acceleration(request.acceleration)
    try:
        return _PROBES[request.probe](request)
    except Exception as error:
        message = error.problem if isinstance(error, SealegsError) else f"{type(error).__name__}: {error}"
        return ProbeResult(passed=False, detail=f"It raised an error: {message}")


def main() -> None:
    """Read a ProbeRequest from standard input, and print its ProbeResult as the last line of standard output."""
    faulthandler.enable()  # so that a crash leaves its Python stack on standard error
    result = execute_probe(ProbeRequest.model_validate_json(sys.stdin.buffer.read()))
    sys.stdout.buffer.write(f"\n{result.model_dump_json()}".encode())


if __name__ == "__main__":
    main()
