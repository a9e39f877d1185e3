"""The sections on head direction, playback health and the manipulation check. They can be shown while blind."""

from functools import partial

import numpy as np
import pandas as pd

from analysis.presentation import apa
from analysis.presentation.blocks import Blocks, DataTable, Figure, Heading, Paragraph
from analysis.presentation.figures import exposures, trends
from analysis.presentation.figures.levels import get_levels
from analysis.presentation.sections.trends import get_clip_measures
from analysis.presentation.sections.view_effects import build_view_effect_table
from analysis.results.results import AnalysisResults
from analysis.sources.dataset import Dataset
from analysis.sources.store.playback_records import read_playback_health, read_viewing_histograms
from analysis.text_formatting import format_count

_MAX_PLOTTED_EXPOSURES = 1000


def has_playback(results: AnalysisResults) -> bool:
    """Return True if Sealegs plays the video of any condition in `results`, which is not so for an external one."""
    protocols = (study.current_plan.protocol for study in results.dataset.studies)
    return any(not condition.is_external for protocol in protocols for condition in protocol.conditions)


def list_played_clips(results: AnalysisResults) -> list[str]:
    """Return the clips in `results` that Sealegs has played."""
    return sorted(_get_played_sessions(results.dataset)["clip"].unique())


def _get_played_sessions(dataset: Dataset) -> pd.DataFrame:
    """Return the sessions of `dataset` that have a playback verdict, which an external exposure lacks."""
    return dataset.sessions.dropna(subset="healthy")


def build_viewing_section(results: AnalysisResults) -> Blocks:
    """Yield a notice if `results` has no played clip. `build_clip_viewing` shows each one."""
    if not list_played_clips(results):
        yield Paragraph("No head movement has been recorded yet.", "aside")


def build_clip_viewing(results: AnalysisResults, clip: str) -> Blocks:
    """Yield heatmaps of head direction during `clip` in `results`, by condition unless the study is blind."""
    dataset = results.dataset
    histograms = {
        key: value for study in dataset.studies for key, value in read_viewing_histograms(study, clip).items()
    }
    sessions = dataset.sessions[dataset.sessions["session"].isin(histograms)]
    if sessions.empty:
        yield Paragraph("No head movement was recorded during this clip.", "aside")
        return
    conditions = get_levels(dataset, "condition", sessions["condition"])
    panels = {"Everyone": sessions} if dataset.blind else {}
    for name, label in zip(conditions.names, conditions.labels, strict=True):
        panels[label] = sessions[sessions["condition"] == name]
    means = {
        f"{label} (n = {rows['participant'].nunique()})": np.mean([histograms[key] for key in rows["session"]], axis=0)
        for label, rows in panels.items()
    }
    still_jpeg = dataset.studies[0].read_still(clip, sessions["clip_seconds"].max() / 2)
    yield Figure(
        partial(exposures.plot_viewing_heatmaps, means, still_jpeg),
        f"The time that heads faced each way, over {format_count(len(sessions), 'exposure')}. 0° is straight ahead.",
        f"head-direction-{clip}",
    )


def build_health_section(results: AnalysisResults) -> Blocks:
    """Yield the playback health of the exposures in `results`. While blind, only pass or fail is shown."""
    dataset, sessions = results.dataset, _get_played_sessions(results.dataset)
    if sessions.empty:
        yield Paragraph("No exposure has been played yet.", "aside")
        return
    health = pd.concat(map(read_playback_health, dataset.studies))
    sessions = sessions.merge(health, "left", "session").sort_values("exposure_started_at")
    unhealthy = sessions[sessions["healthy"] == 0]
    yield Paragraph(
        f"{len(sessions) - len(unhealthy)} of {len(sessions)} exposures played within the protocol's limits."
    )
    if any(condition.is_external for condition in dataset.studies[0].current_plan.protocol.conditions):
        yield Paragraph("An exposure in another program has no frame log, and is not counted here.", "aside")
    if dataset.blind:
        yield Paragraph("While the study is blind, only each verdict is shown.", "aside")
    else:
        yield from _build_health_by_condition(dataset, sessions.dropna(subset="late"))
    if len(unhealthy):
        rows = unhealthy[["participant", "session", "problems"]].to_numpy(object, na_value="hidden").tolist()
        yield Heading("Outside the limits")
        yield DataTable(["Participant", "Session", "Problem"], rows, text_column_count=3)


def _build_health_by_condition(dataset: Dataset, sessions: pd.DataFrame) -> Blocks:
    rows, caption = sessions.assign(number=range(1, len(sessions) + 1)), "The dashed line is the protocol's limit."
    conditions = get_levels(dataset, "condition", sessions["condition"])
    groups = [rows[rows["condition"] == name] for name in conditions.names]
    if len(rows) > _MAX_PLOTTED_EXPOSURES:
        rows, caption = (
            rows.loc[rows.groupby("participant")["late"].idxmax()],
            f"Each person's worst exposure. {caption}",
        )
    counts = [format_count(int((rows["condition"] == name).sum()), "exposure") for name in conditions.names]
    limit_percent = dataset.studies[0].current_plan.protocol.health.late_percent
    yield Figure(
        partial(exposures.plot_late_frames, rows, conditions.add_label_suffixes(counts), limit_percent),
        caption,
        "late-frames",
    )
    yield DataTable(
        ["Condition", "Exposures", "Healthy", "Late frames, mean %", "Late frames, worst %", "Longest stall, ms"],
        [
            [
                label,
                len(group),
                int(group["healthy"].sum()),
                apa.format_number(group["late"].mean()),
                apa.format_number(group["late"].max()),
                apa.format_number(group["stall"].max(), 0),
            ]
            for label, group in zip(conditions.labels, groups, strict=True)
        ],
    )


def list_measured_clips(results: AnalysisResults) -> list[str]:
    """Return the clips in `results` that have measures from their preparation."""
    return list(dict.fromkeys(clip for clip, _ in results.dataset.studies[0].measures))


def build_manipulation_check_section(results: AnalysisResults) -> Blocks:
    """Yield a notice if `results` has no measured clip. `build_clip_manipulation_check` shows each one."""
    if not list_measured_clips(results):
        yield Paragraph("The clips have not been measured. Preparing the study measures them.", "aside")


def build_clip_manipulation_check(results: AnalysisResults, clip: str) -> Blocks:
    """Yield the motion, brightness and encoding fidelity of `clip` in `results`, by condition."""
    dataset = results.dataset
    measures_by_condition, conditions = get_clip_measures(dataset, clip), get_levels(dataset, "condition")
    if not measures_by_condition:  # an amendment removed its conditions
        return
    yield Figure(
        partial(trends.plot_motion, measures_by_condition, conditions),
        "The motion in each condition's picture.",
        f"motion-{clip}",
    )
    yield DataTable(
        ["Condition", "Optical flow, °/s", "Motion energy", "Brightness", "Contrast", "Encoding fidelity, dB"],
        [
            [
                conditions.get_label(condition),
                apa.format_number(measures.flow_deg_per_s),
                apa.format_number(measures.motion_energy),
                apa.format_number(measures.brightness),
                apa.format_number(measures.contrast),
                apa.format_number(measures.fidelity_db),
            ]
            for condition, measures in measures_by_condition.items()
        ],
        note="Flow comes from an estimator that is independent of the models. Motion energy is the mean change "
        "in 8-bit luma from frame to frame, so a higher frame rate lowers it too. Brightness is the mean luma, "
        "and contrast its mean standard deviation within cells of about 6°.",
    )
    yield from build_view_effect_table(dataset, clip)
