import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from protocols.common.errors import SealegsError
from protocols.common.progress import ignore_progress
from runtime.models.sampling import warp_image
from runtime.models.weights_io import get_weights_path, read_training_metadata
from runtime.training import loop, run_config, umad_clips
from runtime.training.metrics import score_image
from runtime.training.scenes import SyntheticScene, TextureSet
from runtime.video.codec.degradation import Damage
from runtime.video.codec.encode import write_video
from study.cli.main import app
from testkit.synthetic_frames import generate_panorama, generate_yaw_frames


@pytest.fixture(scope="module")
def texture_set():
    return TextureSet.generate(np.random.default_rng(0), [], 6)


@pytest.fixture
def clip(tmp_path):
    write_video(tmp_path / "turn.mp4", generate_yaw_frames(range(0, 32, 2)), 30, None)
    return tmp_path / "turn.mp4"


@pytest.fixture
def small_texture_set(texture_set, monkeypatch):
    monkeypatch.setattr(TextureSet, "generate", lambda rng, photographs: texture_set)


def run_sealegs(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_scene_flow_aligns_its_images(texture_set):
    rng, aligned, unaligned = np.random.default_rng(1), [], []
    opaque_textures = replace(texture_set, cloud_masks=texture_set.solid_masks)  # a translucent pixel has two flows
    for _ in range(8):
        scene = SyntheticScene(rng, opaque_textures, 64, 8)
        first, second = (torch.from_numpy(scene.render_image(time)).movedim(-1, 0)[None, :1] for time in (0.2, 1))
        flow = scene.compute_flow(0.2, (1,))
        aligned.append((warp_image(second, flow, False) - warp_image(first, 0 * flow, False)).abs().median())
        unaligned.append((warp_image(second, 0 * flow, False) - warp_image(first, 0 * flow, False)).abs().median())
    assert sum(aligned) < sum(unaligned) / 3


@pytest.mark.parametrize("model", ["360vfi", "umad"])
def test_fine_tuned_weights_store_their_plan_and_can_be_evaluated(model, clip, tmp_path, small_texture_set):
    output_path = tmp_path / "mine.safetensors"
    Image.fromarray(generate_panorama()).save(tmp_path / "room.JPG")
    data_options = ["--videos", tmp_path, "--panoramas", tmp_path, "--credits", "Our lab"]
    run_sealegs(
        "train", model, "--fine-tune", "--steps", 2, "--batch", 3, "--seed", 7, "--out", output_path, *data_options
    )
    metadata = read_training_metadata(output_path)
    assert (metadata["seed"], metadata["credits"], metadata["videos"], metadata["panoramas"]) == (
        7,
        "Our lab",
        ["turn.mp4"],
        ["room.JPG"],
    )
    assert metadata["started_from"] == read_training_metadata(get_weights_path(model))
    rows = json.loads(run_sealegs("evaluate", model, clip, "--frames", 6, "--weights", output_path, "--json"))[
        "results"
    ]
    scores = {row["group"].removeprefix("turn.mp4, "): row["ws_psnr"] for row in rows}
    assert scores["all"] > scores["all, blended"] + 2 if model == "360vfi" else scores["restored"] > scores["damaged"]


def test_umad_loss_is_zero_for_the_identity_on_a_clean_clip(small_texture_set, monkeypatch):
    """For any flip and sampling phase, the identity has zero loss, and a shift has a positive loss."""
    monkeypatch.setattr(umad_clips, "sample_damage", lambda rng: Damage())
    task, _ = run_config.create_training_run(run_config.TrainingOptions("umad", steps=1), torch.device("cpu"))
    example = task._replay_buffer.sample()
    batch = [torch.stack(column) for column in zip(*(task._crop_example(example, 64) for _ in range(8)), strict=True)]
    assert task.compute_losses(*batch)["reconstruction"] < 1e-6
    for shift in (-2.5, 2.5):
        task.net.head.bias.data[-8] = shift
        assert task.compute_losses(*batch)["reconstruction"] > 1e-5


def test_bundled_damage_classifier_agrees_with_the_training_labels(small_texture_set):
    options = run_config.TrainingOptions("damage", steps=1, start_from=get_weights_path("damage"))
    task, _ = run_config.create_training_run(options, torch.device("cpu"))
    patches = torch.stack([example for (example,) in task.sample_examples(36, 0)])
    assert task.compute_losses(patches)["classifier"] < task.compute_losses(patches.flip(1))["classifier"] / 4


def test_corrupt_checkpoint_is_named_in_the_error(tmp_path, small_texture_set):
    (tmp_path / "new.checkpoint").write_bytes(b"half a file")
    task, plan = run_config.create_training_run(run_config.TrainingOptions("360vfi", steps=1), torch.device("cpu"))
    with pytest.raises(SealegsError, match=r"new\.checkpoint is damaged"):
        loop.train_model(task, plan, tmp_path / "new.safetensors", ignore_progress, print)


def test_training_reduces_the_loss_and_resumes_after_an_interruption(tmp_path, monkeypatch, small_texture_set):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_SECONDS", 0)
    output_path, completed_steps = tmp_path / "new.safetensors", []
    options = run_config.TrainingOptions("360vfi", steps=8, batch=1, learning_rate=0.02)

    def raise_interrupt_once(step, total):
        completed_steps.append(step)
        if len(completed_steps) == 4:
            raise KeyboardInterrupt

    task, plan = run_config.create_training_run(options, torch.device("cpu"))
    batch = [torch.stack(column) for column in zip(*task.sample_examples(8, 0), strict=True)]
    untrained = sum(task.compute_losses(*batch).values())
    with pytest.raises(KeyboardInterrupt):
        loop.train_model(task, plan, output_path, raise_interrupt_once, print)
    with pytest.raises(SealegsError, match="other steps"):
        loop.train_model(
            *run_config.create_training_run(run_config.TrainingOptions("360vfi", 9, 1, 0.02), torch.device("cpu")),
            output_path,
            ignore_progress,
            print,
        )
    task, plan = run_config.create_training_run(options, torch.device("cpu"))
    history = loop.train_model(task, plan, output_path, raise_interrupt_once, print)
    assert completed_steps == [1, 2, 3, 4, 4, 5, 6, 7, 8]
    assert [row["step"] for row in history] == list(range(1, 9))
    assert [path.name for path in tmp_path.iterdir()] == [output_path.name]
    assert sum(task.compute_losses(*batch).values()) < untrained


def test_triplets_are_graded_by_vertical_flow(tmp_path):
    for name, shift in (("slow", 0), ("fast", 3)):
        (tmp_path / "set" / name).mkdir(parents=True)
        for i in (1, 2, 3):
            Image.fromarray(np.roll(generate_panorama()[..., 0], (i * shift, 2 * i), (0, 1))).save(
                tmp_path / "set" / name / f"im{i}.png"
            )
    rows = json.loads(run_sealegs("evaluate", "360vfi", tmp_path / "set", "--error-maps", tmp_path / "maps", "--json"))
    assert [(row["group"], row["frames"]) for row in rows["results"][:3]] == [("easy", 1), ("extreme", 1), ("all", 2)]
    assert sorted(path.name for path in (tmp_path / "maps").iterdir()) == ["set-fast.png", "set-slow.png"]


def test_spherical_scores_weight_rows_by_solid_angle():
    reference = torch.full((1, 3, 64, 128), 0.5)
    image = reference.clone()
    image[:, :, :16] += 0.1
    scores = score_image(image, reference)
    cap = (1 - np.cos(np.pi / 4)) / 2
    assert (scores["psnr"], scores["ws_psnr"]) == pytest.approx(
        (20 - 10 * np.log10(1 / 4), 20 - 10 * np.log10(cap)), abs=0.01
    )
    assert score_image(reference, reference)["ws_ssim"] == pytest.approx(1, abs=1e-4)


def test_bundled_weights_are_small_and_credited():
    paths = [get_weights_path(model) for model in run_config.ABLATION_PARTS]
    assert sum(path.stat().st_size for path in paths) < 25e6
    assert all("CC BY" in read_training_metadata(path)["credits"] for path in paths)
