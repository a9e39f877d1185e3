"""The self-test's child process on an emulated GPU, with a fault injected into one fast path.

Arguments: the library of emulated kernels, the fast path, and the fault (or "none").
"""

import ctypes
import faulthandler
import sys
import time
from contextlib import contextmanager

import pytest
import torch

from runtime.models import torch_ops
from runtime.models.cuda import graphs, ops
from runtime.render import plane_textures
from runtime.selftest import probes
from runtime.selftest.report import ConditionTiming
from runtime.video.codec import decode, nvdec
from runtime.video.codec.packets import decode_av_frames
from tests.runtime.models.emulation import install_emulator

BACKEND_MS = {"fused": 1, "graphs": 2, "torch": 5, "cpu": 100}  # the emulator's own speeds mean nothing


def apply_fault(fault, tensor):
    """Return `tensor`, unless `fault` corrupts it or prevents a return."""
    if fault == "exception":
        raise RuntimeError("injected failure")
    if fault == "crash":
        faulthandler._sigsegv()
    if fault == "hang":
        time.sleep(600)
    return tensor.flip(-1) if fault == "wrong result" else tensor


def emulate_fast_paths(monkeypatch, kernels, path=None, fault=None):
    """Put CPU stand-ins behind the fuser, the kernels, NVDEC and the interop, with `fault` in `path`."""

    def inject_fault(target_path, tensor):
        return apply_fault(fault if target_path == path else None, tensor)

    class UnfusedProgram:
        def __init__(self, function, inputs):
            self.function = function
            function()

        def run(self):
            return torch.utils._pytree.tree_map(lambda tensor: inject_fault("fused", tensor), self.function())

    def decode_planes(video, device, start=0):
        for index, av_frame in decode_av_frames(video, start):
            luma, chroma = decode.extract_planes(av_frame, device)
            yield index, inject_fault("nvdec", luma), chroma

    class HostBuffer:
        def __init__(self, first_frame):
            self.delete = lambda: None

        @contextmanager
        def bind_frame(self, frame):
            luma = inject_fault("interop", frame.luma)
            yield luma.data_ptr(), frame.chroma.data_ptr()

    install_emulator(monkeypatch, kernels, build_library=None)
    monkeypatch.setattr(graphs, "FusedProgram", UnfusedProgram)
    monkeypatch.setattr(nvdec, "decode_planes", decode_planes)
    monkeypatch.setattr(plane_textures, "CudaBuffer", HostBuffer)
    for backend, module in (("graphs", ops), ("torch", torch_ops)):
        monkeypatch.setattr(
            module, "blend_planes", lambda *args, b=backend, real=module.blend_planes: inject_fault(b, real(*args))
        )


def create_fake_timings(request):
    milliseconds = BACKEND_MS[request.acceleration.backend]
    timing = ConditionTiming(p50_ms=milliseconds, p99_ms=milliseconds, memory_gb=1)
    return probes.ProbeResult(passed=True, detail="", timings=dict.fromkeys(probes.TIMED_KINDS, timing))


def install_faulty_probes(monkeypatch, kernels, path, fault):
    """Make the probes compare only 360VFI, on the emulated fast paths with `fault` in `path`, and fake the timings."""
    emulate_fast_paths(monkeypatch, kernels, path, fault)
    monkeypatch.setattr(probes, "MODEL_KINDS", ("360vfi",))
    monkeypatch.setattr(probes, "time_conditions", create_fake_timings)


if __name__ == "__main__":
    library, path, fault = sys.argv[1:]
    install_faulty_probes(pytest.MonkeyPatch(), ctypes.CDLL(library), path, fault)
    probes.main()
