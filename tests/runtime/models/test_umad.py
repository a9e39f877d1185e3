import math
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from runtime.conditions.registry import create_condition
from runtime.conditions.umad import Umad
from runtime.geometry.equirect import (
    build_blur_matrix,
    get_pixel_angles,
    to_directions,
    to_rotation_matrix,
    to_spherical_angles,
)
from runtime.models import cpu
from runtime.models.sliding_window import iter_windows
from runtime.models.sphere_region import SphereRegion, get_working_size
from runtime.models.umad import restorer
from runtime.models.umad.artefact_detection import ArtefactDetector, PairMeasurements, estimate_ghost_weight, is_repeat
from runtime.models.umad.blocks import STATE_COUNT, MambaBlock
from runtime.models.umad.contrast import compute_tone_curves
from runtime.models.umad.damage_classifier import PATCH_SIZE, extract_patches
from runtime.models.umad.flicker import compute_deflicker_gains
from runtime.models.umad.rotation import RotationEstimator
from runtime.training.metrics import compute_ws_psnr
from runtime.video.codec.degradation import STANDARD_DAMAGE, Damage, degrade_frames
from runtime.video.inspection.motion import measure_motion
from testkit.synthetic_frames import (
    HEIGHT,
    WIDTH,
    create_frame,
    generate_panorama,
    generate_yaw_frames,
    is_same_frame,
    measure_luma_psnr,
)

STEADY_PAN = generate_yaw_frames(range(0, 24, 2))


def stack_interior_lumas(frames):
    return torch.cat([frame.luma for frame in frames[2:-2]]) / 255


def apply_umad(frames, **settings):
    return list(create_condition("umad", {"suppression": 0, **settings}, Fraction(30)).process(frames))


@pytest.mark.parametrize(
    ("damage", "gain"),
    [
        (STANDARD_DAMAGE, 1.5),
        (Damage(noise_levels=10), 2),
        (Damage(flicker=0.04), 3),
    ],
)
def test_restoration_raises_the_psnr_of_a_degraded_clip(damage, gain):
    damaged = list(degrade_frames(STEADY_PAN, damage, 1))
    before, after = (
        compute_ws_psnr(stack_interior_lumas(frames), stack_interior_lumas(STEADY_PAN))
        for frames in (damaged, apply_umad(damaged))
    )
    assert after > before + gain


def test_noise_finer_than_the_working_size_is_removed(monkeypatch):
    monkeypatch.setattr(restorer, "blend_frames", blend_frames := Mock(wraps=restorer.blend_frames))
    clean = create_frame(
        [cv2.resize(generate_panorama(), (1536, 1536), interpolation=cv2.INTER_CUBIC)], 0, span_degrees=180
    )
    noisy = list(degrade_frames([clean, replace(clean, index=1)], Damage(noise_levels=5), 0))
    # Averaging both frames would gain only 3 dB.
    assert measure_luma_psnr(apply_umad(noisy)[1], clean) > measure_luma_psnr(noisy[1], clean) + 4
    # A negative weight for the noisy frame itself would add its noise back, inverted.
    assert blend_frames.call_args.args[1].weights[:, 0].min() > -1e-3


def test_clean_clip_is_returned_unchanged():
    assert all(map(is_same_frame, apply_umad(STEADY_PAN), STEADY_PAN, strict=True))


def test_skipping_the_network_gives_the_frames_of_running_it_at_zero_strength(monkeypatch):
    flickering = list(degrade_frames(STEADY_PAN[:6], Damage(flicker=0.04), 1))
    skipped = apply_umad(flickering, suppression=0.5)
    monkeypatch.setattr("runtime.models.umad.artefact_detection.Artefacts.needs_network", True)
    assert min(map(measure_luma_psnr, apply_umad(flickering, suppression=0.5), skipped, strict=True)) > 50


def test_strength_follows_the_damage_of_the_current_shot_only():
    cut, clean, noisy = (
        PairMeasurements(is_cut, 0, 0, 0, 0, 1, logit, 1) for is_cut, logit in [(1, 60), (0, -5), (0, 60)]
    )
    pairs, detector = [cut] * 3 + [noisy] * 4 + [cut] + [clean] * 4 + [cut] * 3, ArtefactDetector()
    assert [detector.detect(pairs[start : start + 6]).strength for start in range(10)] == [1] * 5 + [0] * 5


@pytest.mark.parametrize(("shape", "patch_count"), [((2, 1920, 3840), 64), ((1, 322, 640), 32), ((1, 20, 40), 1)])
def test_patches_start_on_the_codec_grid_at_any_frame_size(shape, patch_count):
    phases = (torch.arange(shape[1])[:, None] % 16 * 16 + torch.arange(shape[2]) % 16).byte()
    patches = extract_patches(phases.expand(shape))
    assert patches.shape == (patch_count, 1, PATCH_SIZE, PATCH_SIZE)
    assert (patches[..., :16, :16] == phases[:16, :16]).all()


@pytest.mark.parametrize(
    ("ratios_and_evidence", "expected"),
    [
        ([(0, 1)] * 4 + [(0.5, 1)] * 5, 0),  # a fence passes
        ([(0.3, 1)] * 3 + [(0, 0.01)] * 9, 0.255),  # the camera slows down, and the ghost can no longer be seen
    ],
)
def test_ghost_must_persist_wherever_there_is_evidence(ratios_and_evidence, expected):
    shot = [PairMeasurements(0, 0, 0, 0, *values) for values in ratios_and_evidence]
    assert estimate_ghost_weight(shot) == pytest.approx(expected)


def test_ghost_far_from_its_edge_is_removed():
    fast = generate_yaw_frames(range(0, 72, 6))
    damaged = list(degrade_frames(fast, Damage(ghosting=0.25), 1))
    before, after = (
        compute_ws_psnr(stack_interior_lumas(frames), stack_interior_lumas(fast))
        for frames in (damaged, apply_umad(damaged))
    )
    assert after > before + 4


def test_static_overlay_is_not_treated_as_a_ghost():
    overlay = generate_panorama(1).astype(int) // 4
    frames = [create_frame([np.roll(generate_panorama(), 6 * i, 1) * 0.75 + overlay], i) for i in range(8)]
    assert min(map(measure_luma_psnr, apply_umad(frames), frames, strict=True)) > 40


def test_lighting_step_is_not_treated_as_flicker():
    frames = [replace(frame, luma=(frame.luma * (0.9 if frame.index < 6 else 1)).byte()) for frame in STEADY_PAN]
    for output, frame in zip(apply_umad(frames), frames, strict=True):
        assert output.luma.float().mean() == pytest.approx(frame.luma.float().mean(), abs=1)


def test_repeated_frames_are_interpolated_including_the_last():
    output = apply_umad(list(degrade_frames(STEADY_PAN, Damage(repeat_every=6), 0)))
    assert measure_luma_psnr(output[5], STEADY_PAN[5]) > 35
    assert measure_luma_psnr(output[11], STEADY_PAN[11]) > 35


@pytest.mark.parametrize(("change", "repeated"), [(0.1, True), (30, True), (40, False)])
def test_failed_flow_estimate_is_not_a_repeat(change, repeated):
    moving, static = PairMeasurements(False, 40, 10, 0, 0), PairMeasurements(False, change, 0, 0, 0)
    assert is_repeat([moving, moving, static, moving], 3, has_recent_repeat=False) is repeated


def test_small_real_step_is_not_a_repeat():
    frames = generate_yaw_frames([0, 7, 14, 21, 22, 29, 36, 43])
    assert measure_luma_psnr(apply_umad(frames)[4], frames[4]) > 40


def test_last_step_of_a_shot_is_not_compared_with_a_double_step():
    static, double, single = (PairMeasurements(False, 2 * size, size, 0, 0) for size in (0, 40, 10))
    assert not is_repeat([static, double, single, PairMeasurements(True, 0, 0, 0, 0)], 3, has_recent_repeat=True)


def test_dark_occluder_is_not_treated_as_flicker():
    def occlude_columns(frame, columns):
        return replace(frame, luma=frame.luma.index_fill(2, torch.arange(columns), 16))

    frames = list(map(occlude_columns, STEADY_PAN, [0, 0, 0, 20, 4, 28, 8, 24, 0, 0, 0, 0], strict=True))
    for output, frame in zip(apply_umad(frames), frames, strict=True):
        assert output.luma[..., 64:192].float().mean() == pytest.approx(frame.luma[..., 64:192].float().mean(), abs=1)


def compute_log_gain(levels):
    return math.log(compute_deflicker_gains(list(np.diff(levels)), 3)[3])


def test_deflickering_preserves_a_fade():
    fade = np.arange(24) * 0.01
    assert compute_log_gain(fade) == pytest.approx(0, abs=0.001)
    flickers = np.random.default_rng(0).uniform(-0.03, 0.03, (50, 24))
    residuals = [flicker[-4] + compute_log_gain(fade + flicker) for flicker in flickers]
    assert np.std(residuals) < 0.55 * flickers.std()


def test_deflickering_ignores_brightness_before_a_cut():
    steps = [0.02, -0.03, 0.01, 0.02, -0.02, 0.03]
    assert compute_deflicker_gains([0.1, -0.1, math.inf, *steps], 3) == compute_deflicker_gains(steps, 3)


@pytest.mark.usefixtures("damage_evidence")
def test_clean_clip_is_preserved_and_no_frame_is_blended_across_a_cut():
    frames = STEADY_PAN[:4] + [
        replace(b, index=a.index) for a, b in zip(STEADY_PAN[4:], generate_yaw_frames([0, 2, 4, 6], 1), strict=False)
    ]
    output = apply_umad(frames)
    assert [(f.index, f.time_seconds) for f in output] == [(f.index, f.time_seconds) for f in frames]
    assert min(map(measure_luma_psnr, output, frames, strict=True)) > 40


@pytest.mark.usefixtures("damage_evidence")
@pytest.mark.parametrize("count", [0, 1, 2])
def test_shortest_clips_keep_their_frame_count(count):
    assert len(apply_umad(STEADY_PAN[:count], suppression=0.5)) == count


@pytest.mark.parametrize(("height", "working_height"), [(20, 64), (162, 192), (322, 320), (1920, 512)])
def test_working_height_follows_the_clip_up_to_a_limit(height, working_height):
    assert get_working_size(height, 360) == (working_height, 2 * working_height)


@pytest.mark.usefixtures("damage_evidence")
@pytest.mark.parametrize("kind", ["360vfi", "umad", "horizon_lock"])
def test_still_clip_is_preserved_at_a_working_height_that_is_no_power_of_two(kind):
    frames = [create_frame([cv2.resize(generate_panorama(), (162, 162))], index, 180) for index in range(2)]
    output = create_condition(kind, {}, Fraction(30)).process(frames)
    assert min(measure_luma_psnr(frame, frames[0]) for frame in output) > 40


@pytest.mark.usefixtures("damage_evidence")
def test_the_sampler_is_deterministic_for_a_seed():
    damaged = list(degrade_frames(STEADY_PAN[:2], STANDARD_DAMAGE, 0))
    first, again, other = (apply_umad(damaged, steps=4, seed=seed) for seed in (1, 1, 2))
    assert all(map(is_same_frame, first, again, strict=True))
    assert not all(map(is_same_frame, first, other, strict=True))


def test_output_depends_only_on_the_declared_history():
    panorama = generate_panorama()[::2, ::2]
    clean = [create_frame([np.roll(panorama, index, 1)[:, :64]], index, 180) for index in range(Umad.history + 8)]
    frames = list(degrade_frames(clean, Damage(noise_levels=6, flicker=0.03), 0))
    full_run, partial_run = apply_umad(frames, suppression=0.5), apply_umad(frames[6:], suppression=0.5)
    assert measure_luma_psnr(full_run[-2], partial_run[-2]) > 58


def test_mamba_block_output_is_independent_of_crop_size():
    block, features, crop = MambaBlock(8, 2), torch.randn(1, 10, 1, 1), SphereRegion(torch.zeros(1, 2))
    (tiny, _), (large, _) = (
        block(*features.expand(-1, -1, side, side).split([8, 2], 1), torch.zeros(1, STATE_COUNT, side, side, 8), crop)
        for side in (2, 8)
    )
    assert torch.allclose(tiny, large[..., 3:5, 3:5], atol=1e-5)


@pytest.mark.usefixtures("damage_evidence")
def test_output_has_no_seam():
    opposite = generate_yaw_frames(range(WIDTH // 2, WIDTH // 2 + 10, 2))
    a, b = (apply_umad(frames, suppression=1)[2] for frames in (STEADY_PAN[:5], opposite))
    assert (a.luma.roll(WIDTH // 2, 2).int() - b.luma).abs().max() <= 2


def test_suppression_grows_with_strength_and_keeps_brightness_and_colour():
    runs = [apply_umad(STEADY_PAN[:6], suppression=strength) for strength in (0, 0.25, 0.5, 1)]
    energies = [measure_motion(frames).motion_energy for frames in runs]
    assert all(weaker > 1.1 * stronger for weaker, stronger in pairwise(energies))
    assert runs[2][3].luma.float().mean() == pytest.approx(STEADY_PAN[3].luma.float().mean(), abs=1)
    assert (runs[2][3].chroma.float() - STEADY_PAN[3].chroma).abs().mean() < 1


def compute_tone_change(row):
    luma, device = row.expand(1, 1, HEIGHT, WIDTH), row.device
    blur = build_blur_matrix(32, 64, 360, 6, device)
    curves = compute_tone_curves(luma / 255, torch.full((32, 64), 0.7), blur, SphereRegion.from_span(360, device))
    return (cpu.apply_tone_curves(luma, curves, True).int() - luma)[0, 0, HEIGHT // 2]


def test_thin_structures_fade_and_a_large_edge_gets_no_halo():
    row = torch.full((WIDTH,), 220, dtype=torch.uint8)
    row[20:110] = row[180:183] = 30
    change = compute_tone_change(row)
    assert change[180:183].min() > 0.6 * 190
    assert change[:180].abs().max() <= 0.05 * 190  # blending towards the local mean would give 0.35 × 190


def test_smooth_gradient_gets_no_banding():
    row = (150 + 25 * torch.linspace(0, math.tau, WIDTH).cos()).round().byte()
    assert compute_tone_change(row).abs().max() <= 1


def test_suppression_leaves_a_static_camera_unchanged():
    frames = generate_yaw_frames([0] * 5)
    assert all(map(is_same_frame, apply_umad(frames, suppression=1), apply_umad(frames), strict=True))


def test_shake_is_damped_equally_in_both_eyes():
    frames = [create_frame([np.roll(generate_panorama(), i % 2, 1)] * 2, i) for i in range(14)]
    output = apply_umad(frames, suppression=0.5)
    assert measure_motion(output[4:-4]).flow_deg_per_s < measure_motion(frames).flow_deg_per_s / 2
    assert measure_luma_psnr(replace(output[7], luma=output[7].luma.flip(0)), output[7]) > 50


@pytest.mark.parametrize("axis_angle", [(0.0, 0.0, 0.0), (0.004, -0.01, 0.002)])
def test_translation_past_a_near_wall_is_not_estimated_as_rotation(axis_angle):
    longitude, latitude = get_pixel_angles(64, 128, 360, torch.device("cpu"))
    directions = to_directions(longitude, latitude)
    inverse_depth = (directions[..., :1].clamp(min=0) + 0.3 * (-directions[..., 1:2]).clamp(min=0)) * 0.05
    moved = to_spherical_angles(
        F.normalize(directions + inverse_depth * torch.tensor([0.2, 0, 1]), dim=-1)
        @ to_rotation_matrix(torch.tensor(axis_angle)).T
    )
    flow = torch.stack([(moved[0] - longitude + math.pi) % math.tau - math.pi, latitude - moved[1]]) * 64 / math.pi
    estimate = RotationEstimator(360, torch.device("cpu"))(flow[None])
    assert estimate.tolist() == pytest.approx(axis_angle, abs=0.001)  # plain least squares has an error of 0.012


def test_sliding_window_pads_with_the_first_and_last_items():
    assert list(iter_windows("ab", 2)) == [list("aaabb"), list("aabbb")]
