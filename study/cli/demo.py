"""The demo: a complete simulated study with the bundled models, small enough for a laptop."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import count
from pathlib import Path

lazy from torch.nn.functional import interpolate

from protocols.clip_layout import ClipLayout
from protocols.common.errors import SealegsError
from protocols.common.progress import ProgressCallback
from protocols.displays import DisplayKind
from protocols.schema import Protocol
from protocols.storage.study_directory import StudyDirectory, parse_protocol
from protocols.storage.templates import create_study, fill_template
from runtime.video.metadata.clip import Video, open_clip
from study.cli.arguments import print_video_notes
from study.cli.operators import SimulatedOperator
from study.cli.output import print_message, show_progress_bar
from study.cli.visit_runner import VisitRunner
from study.plan.preparation import prepare_study
from study.session.runner import SessionRunOptions, query_display_info
from study.store.exposures import find_failure_detail
from study.store.records import Session
from study.store.study_handle import StudyHandle, open_study
lazy from runtime.conditions.registry import create_condition
lazy from runtime.device import select_device
lazy from runtime.video.codec.decode import decode_frames
lazy from runtime.video.codec.encode import write_video
lazy from runtime.video.frame import Frame
lazy from runtime.video.progress import report_frame_progress

_SCREENSHOT_DIRECTORY_NAME = "pictures"


@dataclass(frozen=True)
class DemoClipSize:
    """The demo clip's `duration_seconds`, and its `width` in pixels."""

    duration_seconds: float
    width: int


CPU_CLIP_SIZE = DemoClipSize(1, 512)
GPU_CLIP_SIZE = DemoClipSize(10, 3840)


def find_unused_directory() -> Path:
    """Return the first of sealegs-demo, sealegs-demo-2, ... that does not exist in the working directory."""
    candidates = (Path("sealegs-demo" if number == 1 else f"sealegs-demo-{number}") for number in count(1))
    return next(path for path in candidates if not path.exists())


def run_demo(
    study_directory: Path, clip_path: Path | None, layout: ClipLayout, participant_count: int, display: DisplayKind
) -> Path:
    """Create a study in `study_directory`, simulate `participant_count` participants on `display`, and return the
    directory of their screenshots.

    The stimulus is an excerpt of `clip_path`, read with `layout`, or else a generated ride. The clip, the display and
    the weights are checked before anything is written.
    """
    if study_directory.exists() and any(study_directory.iterdir()):
        raise SealegsError(f"DIR {study_directory} is not empty.", "Specify a new directory for the demo.")
    video = open_clip(clip_path, layout) if clip_path else None
    with show_progress_bar("Loading the models and opening the display"):
        _check_display_and_weights(parse_protocol(fill_template("quick")), display)
        max_size = GPU_CLIP_SIZE if select_device().type == "cuda" else CPU_CLIP_SIZE
    _create_demo_study(StudyDirectory(study_directory), video, max_size, participant_count)
    with open_study(study_directory) as study:
        for warning in prepare_study(study, show_progress_bar):
            print_message(warning)
        with show_progress_bar(f"Simulating {participant_count} participants") as progress:
            _simulate_participants(study, display, progress)
    return study_directory / _SCREENSHOT_DIRECTORY_NAME


def _check_display_and_weights(protocol: Protocol, display: DisplayKind) -> None:
    query_display_info(protocol, display)
    for condition in protocol.conditions:
        _ = create_condition(condition.kind, condition.settings, Fraction(30)).weights_sha256


def _create_demo_study(
    directory: StudyDirectory, video: Video | None, max_size: DemoClipSize, participant_count: int
) -> None:
    seconds = min(max_size.duration_seconds, video.duration_seconds) if video else max_size.duration_seconds
    width = min(max_size.width, video.eye_size[0]) if video else max_size.width
    cue_interval_seconds = max(seconds / 2, 0.1)
    changes = {
        "title": "Sealegs demo",
        "participants": participant_count,
        "safety.stop_after_unanswered": "off",  # a slow display can miss cues as short as these
        "questionnaires.during_every_seconds": cue_interval_seconds,
        "questionnaires.cue_seconds": cue_interval_seconds * 0.45,
    }
    if video is None:
        print_message(
            f"To be quick, the ride is {seconds:g} s long and {width} pixels wide. A study's is 120 s and 3840."
        )
        stimulus = {"seconds": seconds, "width": width, "shake": 0.3, "damage": 0.3}
        changes |= {f"clips.0.stimulus.{key}": value for key, value in stimulus.items()}
        create_study(directory, "quick", changes=changes)
        return

    print_video_notes(video)
    print_message(f"To be quick, the demo plays the first {seconds:.3g} s, {width} pixels wide. A study plays it all.")
    with show_progress_bar("Cutting the excerpt") as progress:
        excerpt_path = directory.resolve_path("clips", "excerpt.mp4")
        frames = _iter_excerpt_frames(video, DemoClipSize(seconds, width))
        write_video(excerpt_path, report_frame_progress(frames, seconds, progress), video.rate)
    create_study(directory, "quick", [excerpt_path], changes)


def _iter_excerpt_frames(video: Video, size: DemoClipSize) -> Iterator[Frame]:
    """Yield the first `size.duration_seconds` of `video`, downsampled to `size.width` pixels."""
    scale = size.width / video.eye_size[0]
    chroma_width, chroma_height = (max(1, round(length * scale / 2)) for length in video.eye_size)
    downsample = partial(interpolate, mode="bilinear", antialias=True)
    with closing(decode_frames(video)) as frames:
        for frame in frames:
            if frame.time_seconds >= size.duration_seconds - 1e-6:
                return
            luma = downsample(frame.luma[:, None], (2 * chroma_height, 2 * chroma_width))
            chroma = downsample(frame.chroma, (chroma_height, chroma_width))
            yield replace(frame, luma=luma[:, 0].contiguous(), chroma=chroma.contiguous())


def _simulate_participants(study: StudyHandle, display: DisplayKind, progress: ProgressCallback) -> None:
    participant_count = study.protocol.participants
    for number in range(1, participant_count + 1):
        participant_code = f"P{number:02}"
        operator = SimulatedOperator(participant_code, on_message=lambda message: None)
        run_options = SessionRunOptions(display, True, partial(_get_screenshot_path, study, participant_code))
        VisitRunner(study, participant_code, operator, run_options).run()
        if failure_detail := find_failure_detail(study):
            raise SealegsError(f"A clip could not be played: {failure_detail}")
        progress(number, participant_count)


def _get_screenshot_path(study: StudyHandle, participant_code: str, session: Session) -> Path:
    file_name = f"simulated-{participant_code}-{session.period}-{session.condition}.png"
    return study.directory.resolve_path(_SCREENSHOT_DIRECTORY_NAME, file_name)
