"""Times the commands that run the models, end to end: on a small clip and on a 4K one."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import FFMPEG_COMMAND, MEASUREMENT_COLUMNS, measure_command, measure_sealegs
from benchmarks.samples import clip_path, print_table

ENCODING_OPTIONS = ["-an", "-crf", 16, "-preset", "veryfast"]


def create_looped_clip(directory: Path, name: str, frame_count: int, crf: int = 12) -> Path:
    """Write `frame_count` frames of the sample clip `name`, looped if necessary, at `crf` to a file in `directory`."""
    path = directory / f"{frame_count}-{crf}-{name}"
    input_options = ["-stream_loop", -1, "-i", clip_path(name)]
    output_options = ["-frames:v", frame_count, "-an", "-crf", crf, "-preset", "veryfast"]
    measure_command(*FFMPEG_COMMAND, *input_options, *output_options, path)
    return path


def iter_rows(directory: Path, large_frame_count: int) -> Iterator[list[object]]:
    """Yield a table row for each command, run in `directory`. The 4K clip has `large_frame_count` frames."""
    output_path = directory / "out.mp4"
    sources = {"640×322": ("cellblock_walk.mp4", 30), "3840×1920": ("corridor_4k.mp4", large_frame_count)}
    for size, source in sources.items():
        name, clean, damaged = (
            f"{size}, {source[1]} frames",
            *(create_looped_clip(directory, *source, crf) for crf in (12, 38)),
        )
        for label, kind, clip in (
            ("360vfi", "360vfi", clean),
            ("umad, clean", "umad", clean),
            ("umad, damaged", "umad", damaged),
        ):
            yield [
                f"process {label}",
                name,
                *measure_sealegs("process", clip, output_path, "--condition", kind, "--overwrite"),
            ]
        filters = ["-vf", "deflicker,spp=qp=4,atadenoise"]
        yield [
            "FFmpeg's filters",
            name,
            *measure_command(*FFMPEG_COMMAND, "-i", damaged, *filters, *ENCODING_OPTIONS, output_path),
        ]
    small_clip = create_looped_clip(directory, *sources["640×322"])
    for model in ("360vfi", "umad"):
        yield [f"evaluate {model}", "640×322, 8 frames", *measure_sealegs("evaluate", model, small_clip, "--frames", 8)]
        yield [
            f"train {model}",
            "20 steps",
            *measure_sealegs("train", model, "--steps", 20, "--out", directory / model),
        ]
    study_directory = directory / "study"
    yield [
        "init",
        "640×322, 30 frames",
        *measure_sealegs("init", study_directory, "--template", "quick", "--clip", small_clip),
    ]
    yield ["prepare", "the same, three conditions", *measure_sealegs("prepare", study_directory)]
    yield [
        "run --simulate",
        "three sessions",
        *measure_sealegs("run", study_directory, "--participant", "P01", "--simulate"),
    ]
    yield ["demo", "its defaults", *measure_sealegs("demo", directory / "demo", "--no-dashboard")]
    yield ["--help", "", *measure_sealegs("--help")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=29, help="of the 4K clip")
    with TemporaryDirectory() as directory:
        print_table(["Command", "Input", *MEASUREMENT_COLUMNS], iter_rows(Path(directory), parser.parse_args().frames))


if __name__ == "__main__":
    main()
