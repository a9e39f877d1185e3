"""Commands that operate on the models: `train`, `evaluate` and `dataset`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
lazy from rich.console import Console
lazy from rich.table import Table

from protocols.common.errors import SealegsError
from study.cli.arguments import (
    JsonOption,
    OverwriteOption,
    StereoOption,
    parse_layout_options,
    print_video_notes,
    validate_output_path,
)
from study.cli.output import print_json, print_message, show_progress_bar
lazy from protocols.clip_layout import FRONT_HEMISPHERE, Geometry, PinnedLayout
lazy from protocols.conditions import UmadSettings
lazy from runtime.device import select_device
lazy from runtime.models.weights_io import get_weights_path
lazy from runtime.training.evaluate_umad import RestorationOptions, evaluate_restoration, load_lpips
lazy from runtime.training.evaluate_vfi360 import evaluate_interpolation, list_clip_cases, list_triplet_cases
lazy from runtime.training.learning_curves import create_validator, write_learning_curves
lazy from runtime.training.loop import train_model
lazy from runtime.training.run_config import TrainingOptions, create_training_run
lazy from runtime.training.triplet_dataset import DatasetOptions, build_dataset, count_triplets
lazy from runtime.video.codec.degradation import Damage
lazy from runtime.video.metadata.clip import Video, open_clip

WeightsOption = Annotated[
    Path | None, typer.Option("--weights", help="A file from `sealegs train`, instead of the bundled weights.")
]
EvaluationProjectionOption = Annotated[
    str | None,
    typer.Option("--projection", help="equirect, equirect180, cubemap, eac or flat. Overrides the clip's tags."),
]
GapOption = Annotated[
    int, typer.Option("--gap", min=1, max=30, help="The distance, in frames, from a target frame to its inputs.")
]
_FLAT = "flat"
_DAMAGE_PARAMETERS = ("noise", "flicker", "repeat_every", "crf", "ghosting", "blur")

dataset_app = typer.Typer(
    help="Build a benchmark for frame interpolation.", no_args_is_help=True, rich_markup_mode=None
)
evaluate_app = typer.Typer(help="Evaluate a model on clips.", no_args_is_help=True, rich_markup_mode=None)


def train_weights(
    model_name: Annotated[
        Literal["360vfi", "umad", "damage"],
        typer.Argument(metavar="model", help="The model to train. damage is U-MAD's classifier."),
    ],
    output_path: Annotated[
        Path | None, typer.Option("--out", help="The weights file to write. [default: MODEL.safetensors]")
    ] = None,
    step_count: Annotated[int, typer.Option("--steps", min=1, help="The number of training steps.")] = 10_000,
    panorama_paths: Annotated[
        list[Path] | None, typer.Option("--panoramas", help="A directory of photographs, to texture generated scenes.")
    ] = None,
    video_paths: Annotated[
        list[Path] | None, typer.Option("--videos", help="A 360° or flat video, or a directory of them.")
    ] = None,
    dataset_paths: Annotated[
        list[Path] | None, typer.Option("--dataset", help="A data set of triplets, whose training split 360vfi uses.")
    ] = None,
    ride_patch_count: Annotated[
        int, typer.Option("--rides", min=0, max=1000, help="The number of views of the generated ride, for 360vfi.")
    ] = 0,
    attribution: Annotated[
        str, typer.Option("--credits", help="The attribution of the training media. Stored with the weights.")
    ] = "",
    fine_tune: Annotated[bool, typer.Option("--fine-tune", help="Start from the bundled weights.")] = False,
    initial_weights_path: Annotated[
        Path | None, typer.Option("--start-from", help="Start from this weights file.")
    ] = None,
    motion_weights_path: Annotated[
        Path | None, typer.Option("--motion-weights", help="360VFI weights for a new U-MAD's optical flow.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option("--batch", min=1, max=512, help="Frames in each step.")] = None,
    learning_rate: Annotated[
        float | None, typer.Option("--learning-rate", min=0, max=1, help="The peak learning rate.")
    ] = None,
    seed: Annotated[int, typer.Option("--seed", min=0)] = 0,
    ablated_components: Annotated[
        list[str] | None, typer.Option("--without", help="A component of the network to ablate.")
    ] = None,
    curves_path: Annotated[
        Path | None, typer.Option("--curves", help="A PNG file for the learning curves. A CSV is written beside it.")
    ] = None,
    validation_path: Annotated[
        Path | None, typer.Option("--validate", help="A held-out clip, or a data set, to score during the run.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Train a model on generated scenes, --panoramas and --videos. Run it again to resume after an interruption."""
    output_path = output_path or Path(f"{model_name}.safetensors")
    validate_output_path(output_path, overwrite)
    if curves_path:
        if curves_path.suffix.lower() != ".png":
            raise SealegsError(f"--curves {curves_path} has an unsupported extension.", "Its name must end in .png.")
        validate_output_path(curves_path, overwrite)
        validate_output_path(curves_path.with_suffix(".csv"), overwrite)
    device, validate = select_device(), None
    if validation_path:
        if model_name == "damage":
            raise SealegsError("--validate applies to 360vfi and umad, and the model is damage.", "Omit --validate.")
        is_dataset = validation_path.is_dir()
        if is_dataset and model_name == "umad":
            raise SealegsError(f"--validate {validation_path} is a directory, and umad needs a clip.", "Give a clip.")
        source = validation_path if is_dataset else _open_video(validation_path, None, None)
        validate = create_validator(model_name, source, device)
    with show_progress_bar(f"Training {model_name}") as progress:
        options = TrainingOptions(
            model_name,
            step_count,
            batch_size,
            learning_rate,
            seed,
            ablated_components or (),
            panorama_paths or (),
            video_paths or (),
            attribution,
            initial_weights_path or (get_weights_path(model_name) if fine_tune else None),
            motion_weights_path,
            ride_patch_count,
            dataset_paths or (),
        )
        task, plan = create_training_run(options, device)
        history = train_model(task, plan, output_path, progress, print_message, validate)
    if curves_path:
        write_learning_curves(history, curves_path)
    print_message(f"Wrote {output_path}. Use it with --weights, or with `weights` in a protocol's condition.")


@dataset_app.command("build")
def build_triplet_dataset(
    clip_paths: Annotated[list[Path], typer.Argument(metavar="CLIP...", help="The source clips, each a single shot.")],
    output_directory: Annotated[Path, typer.Argument(metavar="OUT", help="A new directory for the data set.")],
    max_triplets: Annotated[
        int, typer.Option("--triplets", min=1, max=9999, help="The maximum number of triplets from each clip.")
    ] = 33,
    frame_gap: GapOption = 1,
    width: Annotated[
        int | None, typer.Option("--width", min=128, max=8192, help="Resize the images to this width, in pixels.")
    ] = None,
    test_fraction: Annotated[
        float, typer.Option("--test-fraction", min=0, max=1, help="The fraction of the clips in the test split.")
    ] = 0.2,
    seed: Annotated[int, typer.Option("--seed", min=0, help="The random seed of the split.")] = 0,
    projection: EvaluationProjectionOption = None,
    stereo: StereoOption = None,
    as_json: JsonOption = False,
) -> None:
    """Cut clips into triplets with four grades of motion, split them by clip, and print the counts."""
    if output_directory.exists():
        raise SealegsError(f"The output directory {output_directory} exists.", "End the command with a new directory.")
    videos = [_open_video(path, projection, stereo) for path in clip_paths]
    with show_progress_bar("Building the data set") as progress:
        options = DatasetOptions(max_triplets, frame_gap, width, test_fraction, seed)
        records = build_dataset(videos, output_directory, options, progress)
    _print_rows(count_triplets(records), as_json)


@evaluate_app.command("360vfi")
def evaluate_vfi360(
    source_paths: Annotated[
        list[Path], typer.Argument(metavar="sources", help="Clips, or directories of Vimeo90K-style triplets.")
    ],
    frame_gap: GapOption = 1,
    frame_count: Annotated[
        int, typer.Option("--frames", min=1, help="The number of frames to interpolate in each clip.")
    ] = 8,
    error_map_directory: Annotated[
        Path | None, typer.Option("--error-maps", help="A directory for each interpolated frame above its error map.")
    ] = None,
    prediction_directories: Annotated[
        list[Path] | None, typer.Option("--predictions", help="A directory of another method's images, to score too.")
    ] = None,
    weights_path: WeightsOption = None,
    projection: EvaluationProjectionOption = None,
    stereo: StereoOption = None,
    as_json: JsonOption = False,
) -> None:
    """Interpolate held-out frames, and report PSNR, SSIM and their spherical forms in four grades of motion."""
    with show_progress_bar("Evaluating 360vfi") as progress:
        device = select_device()
        cases = [
            list_triplet_cases(path, device, 180 if projection in (_FLAT, "equirect180") else 360)
            if path.is_dir()
            else list_clip_cases(_open_video(path, projection, stereo), frame_gap, frame_count, device)
            for path in source_paths
        ]
        rows = evaluate_interpolation(
            cases, weights_path, error_map_directory, progress, prediction_directories or (), projection == _FLAT
        )
    _print_rows(rows, as_json)


@evaluate_app.command("umad")
def evaluate_umad(
    context: typer.Context,
    clip_paths: Annotated[
        list[Path],
        typer.Argument(metavar="clips", help="Clean clips to degrade, or one damaged clip with --reference."),
    ],
    reference_path: Annotated[
        Path | None, typer.Option("--reference", help="The clean version of a clip that is already damaged.")
    ] = None,
    prediction_paths: Annotated[
        list[Path] | None, typer.Option("--predictions", help="Another method's restoration of it, to score too.")
    ] = None,
    map_directory: Annotated[
        Path | None, typer.Option("--maps", help="A directory for each frame's flow and consistency maps.")
    ] = None,
    frame_count: Annotated[
        int, typer.Option("--frames", min=2, help="The number of frames from the start of each clip.")
    ] = 24,
    noise: Annotated[float, typer.Option("--noise", min=0, max=64, help="σ, in levels out of 255.")] = 4,
    flicker: Annotated[
        float, typer.Option("--flicker", min=0, max=0.5, help="Each frame's gain is within 1 ± this.")
    ] = 0.03,
    repeat_every: Annotated[
        int, typer.Option("--repeat-every", min=0, help="Every nth frame is a duplicate. 0 for none.")
    ] = 6,
    crf: Annotated[float, typer.Option("--crf", min=0, max=51, help="x264's rate factor. 0 for no codec.")] = 33,
    ghosting: Annotated[float, typer.Option("--ghosting", min=0, max=0.5, help="The previous frame's weight.")] = 0,
    blur: Annotated[float, typer.Option("--blur", min=0, max=20, help="σ, in pixels.")] = 0,
    suppression: Annotated[
        float, typer.Option("--suppression", min=0, max=1, help="0 evaluates the restoration alone.")
    ] = 0,
    sampler_steps: Annotated[int, typer.Option("--steps", min=1, max=25, help="Sampler steps.")] = 1,
    seed: Annotated[
        int, typer.Option("--seed", min=0, max=2**31 - 1, help="The random seed of the degradation and the sampler.")
    ] = 0,
    alexnet_weights_path: Annotated[
        Path | None, typer.Option("--lpips", help="torchvision's AlexNet weights, to add LPIPS.")
    ] = None,
    weights_path: WeightsOption = None,
    projection: EvaluationProjectionOption = None,
    stereo: StereoOption = None,
    as_json: JsonOption = False,
) -> None:
    """Degrade and restore clips, and report PSNR, SSIM, their spherical forms and tOF before and after."""
    is_flat = projection == _FLAT
    if is_flat and suppression:
        raise SealegsError(f"--suppression {suppression} needs a sphere, and the clip is flat.", "Omit --suppression.")
    if reference_path:
        _validate_pair_options(context, clip_paths)
    elif prediction_paths:
        raise SealegsError(
            "--predictions needs the damaged clip that the other method restored, and --reference is missing.",
            "Give the damaged clip as the argument, and the clean one with --reference.",
        )
    options = RestorationOptions(
        UmadSettings(suppression=suppression, steps=sampler_steps, seed=seed, weights=weights_path),
        frame_count,
        load_lpips(alexnet_weights_path) if alexnet_weights_path else None,
        is_flat,
        map_directory,
        [_open_video(path, projection, stereo) for path in prediction_paths or ()],
    )
    rows = []
    for clip_path in clip_paths:
        with show_progress_bar(f"Evaluating umad on {clip_path.name}") as progress:
            clean = _open_video(reference_path or clip_path, projection, stereo)
            damage = (
                _open_video(clip_path, projection, stereo)
                if reference_path
                else Damage(blur, ghosting, noise, flicker, repeat_every, crf or None)
            )
            rows += evaluate_restoration(clean, damage, options, select_device(), progress)
    _print_rows(rows, as_json)


def _validate_pair_options(context: typer.Context, clip_paths: list[Path]) -> None:
    """Raise SealegsError unless `clip_paths` is one clip, and `context` has no option that would degrade it."""
    if len(clip_paths) > 1:
        raise SealegsError(
            f"--reference is the clean version of one clip, and {len(clip_paths)} clips were given.",
            "Evaluate one pair at a time.",
        )
    for name in _DAMAGE_PARAMETERS:
        if (source := context.get_parameter_source(name)) and source.name != "DEFAULT":
            option = f"--{name.replace('_', '-')}"
            raise SealegsError(f"{option} degrades a clean clip, and --reference is given.", f"Omit {option}.")


def _open_video(clip_path: Path, projection: str | None, stereo: str | None) -> Video:
    layout = parse_layout_options(None if projection == _FLAT else projection, stereo)
    if projection == _FLAT:  # a hemisphere is not resampled, and its edges do not wrap
        layout = PinnedLayout(geometry=Geometry("equirect180", layout.stereo or "mono", cropped=FRONT_HEMISPHERE))
    video = open_clip(clip_path, layout)
    print_video_notes(video)
    return video


def _print_rows(rows: list[dict[str, object]], as_json: bool) -> None:
    if as_json:
        print_json({"results": rows})
        return

    table = Table(*(name.replace("_", "-").upper() for name in rows[0]), box=None)
    for row in rows:
        table.add_row(*(f"{value:#.4g}" if isinstance(value, float) else str(value) for value in row.values()))
    Console(markup=False, width=200).print(table)
