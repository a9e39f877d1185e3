import pytest

from tests.runtime.models.emulation import device, emulator, kernel_library  # noqa: F401


@pytest.fixture
def damage_evidence(monkeypatch):
    """Make U-MAD restore even a clean clip at full strength, and collect its classifier's output for each frame."""
    collected = []
    monkeypatch.setattr(
        "runtime.models.umad.artefact_detection.compute_restoration_strength",
        lambda evidence: collected.append(evidence) or 1,
    )
    return collected
