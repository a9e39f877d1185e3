"""A fault in a fast path must be contained by the self-test, and the session must run on the next path."""

import json
import shutil
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

from protocols.storage.study_directory import StudyDirectory
from protocols.storage.templates import create_study
from runtime import acceleration, device
from runtime.api.display_config import CheckResult
from runtime.selftest import probes, report, runner
from runtime.selftest.gpu_detection import ComputeDevice
from study.plan.preparation import prepare_study
from study.store.study_handle import open_study
from tests.runtime.selftest.faulty_probe import emulate_fast_paths, install_faulty_probes
from tests.study.cli_helpers import TINY_STUDY_CHANGES, require_gl, run_cli
from tests.study.fake_playback import query_rows

ROOT = Path(__file__).parents[3]
REASONS = {
    "wrong result": "wrong result",
    "exception": "RuntimeError: injected failure",
    "crash": "crashed with exit status",
    "hang": "did not finish within 5 s",
}
SUBJECTS = {"nvdec": "NVDEC", "interop": "CUDA-to-GL interop"}
LIVE_STUDY = TINY_STUDY_CHANGES | {
    "clips.0.stimulus.seconds": 0.1,
    "playback.mode": "live",
    "questionnaires.during": "off",
    "questionnaires.practice": False,
    "conditions": [{"name": "original"}, {"name": "360vfi"}],
}


@pytest.fixture(scope="module")
def live_study(tmp_path_factory):
    require_gl()
    root = tmp_path_factory.mktemp("live")
    create_study(StudyDirectory(root), "quick", changes=LIVE_STUDY)
    with open_study(root) as study:
        prepare_study(study)
    return root


@pytest.fixture(scope="module")
def run_faulty_probe(kernel_library, tmp_path_factory):
    """Runs each distinct probe once for the module. Starting a child process takes longer than the probe itself, so
    only fatal faults, and every case of the fused backend, use one."""
    directory, run_probe = tmp_path_factory.mktemp("probes"), runner.run_probe
    common = {"frame_size": (128, 64), "directory": directory}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(probes, "MODEL_KINDS", ("360vfi",))
        monkeypatch.setattr(acceleration, "_active", None)
        probes.save_reference(probes.ProbeRequest(probe="reference", acceleration={}, **common))

    @cache
    def run_cached(probe, fast_paths, path, fault):
        command = sys.executable, "-m", "tests.runtime.selftest.faulty_probe", kernel_library._name, path, fault
        with pytest.MonkeyPatch.context() as monkeypatch:
            request = probes.ProbeRequest(probe=probe, acceleration=fast_paths, **common)
            if path != "fused" and fault not in ("crash", "hang"):
                monkeypatch.setattr(acceleration, "_active", None)
                install_faulty_probes(monkeypatch, kernel_library, path, fault)
                return probes.execute_probe(request)
            monkeypatch.chdir(ROOT)
            monkeypatch.setattr(runner, "PROBE_COMMAND", command)
            return run_probe(request, 5 if fault == "hang" else 300)

    return run_cached


@pytest.fixture
def gpu(run_faulty_probe, kernel_library, monkeypatch, tmp_path):
    """An emulated GPU with settable `backends` and `faults`, which lists the fast paths that were `probed`."""
    require_gl()
    state = SimpleNamespace(backends=("fused", "graphs", "torch"), faults={}, probed=[])

    def run_probe(request, timeout_seconds):
        if request.probe == "reference":
            return probes.ProbeResult(passed=True, detail="")
        path, fast_paths = request.acceleration.backend, request.acceleration
        if request.probe != "backend":  # these do not depend on the backend
            path, fast_paths = request.probe, acceleration.Acceleration(**{request.probe: True})
        state.probed.append(path)
        return run_faulty_probe(request.probe, fast_paths, path, state.faults.get(path, "none"))

    def detect_compute_device():
        return ComputeDevice("cpu", "Emulated GPU", state.backends, CheckResult("Models", "ok", "Emulated."))

    monkeypatch.setenv("SEALEGS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(runner, "run_probe", run_probe)
    monkeypatch.setattr(device, "detect_compute_device", detect_compute_device)
    monkeypatch.setattr("study.cli.commands.selftest.detect_compute_device", detect_compute_device)
    emulate_fast_paths(monkeypatch, kernel_library)
    return state


def run_participant(live_study, root):
    """Return the rig and source records of each exposure, as a new process would make them."""
    acceleration._active = None
    shutil.copytree(live_study, root)
    assert "P1 has finished" in run_cli("run", root, "--participant", "P1", "--simulate")
    with open_study(root) as study:
        exposures = query_rows(study, "SELECT rig, source, ending FROM v_exposures JOIN v_sessions USING (session)")
    assert [ending for *_, ending in exposures] == ["completed"] * 2
    return [(json.loads(rig), json.loads(source)) for rig, source, _ in exposures]


@pytest.mark.parametrize("fault", REASONS)
@pytest.mark.parametrize(
    ("faulty_paths", "expected"),
    [
        (["fused"], ("graphs", "nvdec", True)),
        (["fused", "graphs", "nvdec", "interop"], ("torch", "software", False)),
        (["fused", "graphs", "torch"], ("cpu", "software", False)),
    ],
    ids=["to-graphs", "to-torch", "to-cpu"],
)
def test_session_runs_on_the_next_path_and_records_the_reason(gpu, live_study, tmp_path, fault, faulty_paths, expected):
    gpu.faults = dict.fromkeys(faulty_paths, fault)
    for rig_json, source in run_participant(live_study, tmp_path / "study"):
        assert (rig_json["backend"], source["decoder"], rig_json["interop"]) == expected
        subjects = [reason.partition(":")[0] for reason in rig_json["fallback_reasons"]]
        assert subjects == [SUBJECTS.get(path, f"Backend {path}") for path in faulty_paths]
        assert all(REASONS[fault] in reason for reason in rig_json["fallback_reasons"])


def test_stored_report_is_reused_until_the_driver_or_torch_changes(gpu, monkeypatch):
    def activate_fast_paths():
        acceleration._active, gpu.probed = None, []
        device.select_device()
        return acceleration.get_acceleration(), bool(gpu.probed)

    every_fast_path = acceleration.Acceleration("cpu", "fused", nvdec=True, interop=True)
    assert [activate_fast_paths(), activate_fast_paths()] == [(every_fast_path, True), (every_fast_path, False)]
    for name in ("nvidia", "torch"):
        monkeypatch.setitem(report.describe_environment(), name, "newer")
        assert [activate_fast_paths(), activate_fast_paths()] == [(every_fast_path, True), (every_fast_path, False)]


def test_check_shows_a_fallback_and_tests_it_again(gpu, live_study):
    def get_verdicts():
        results = json.loads(run_cli("check", live_study, "--display", "offscreen", "--json"))["findings"]
        return [result["verdict"] for result in results if result["subject"] in ("Backend fused", "Selection")]

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("study.session.preflight._run_playback_trials", lambda *arguments: [])
        gpu.faults = {"fused": "exception"}
        assert get_verdicts() == ["warn", "warn"]
        gpu.faults = {}
        assert get_verdicts() == ["ok", "ok"]


def test_selftest_command_reports_and_enables_live_playback(gpu, tmp_path):
    assert "Playback is prepared: no self-test" in run_cli("init", tmp_path / "before")
    gpu.faults = {"fused": "exception"}
    document = json.loads(run_cli("selftest", "--json"))
    statuses = {check["name"]: check["status"] for check in document["checks"]}
    assert (document["device"], document["backend"]) == ("Emulated GPU", "graphs")
    assert [statuses[name] for name in ("Backend fused", "Backend graphs", "Speed of umad")] == ["warn", "ok", "ok"]
    assert "Playback is live" in run_cli("init", tmp_path / "after")
    modes = [StudyDirectory(tmp_path / name).load_protocol().playback.mode for name in ("before", "after")]
    assert modes == ["prepared", "live"]
