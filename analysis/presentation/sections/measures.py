"""The section on enrolment scores, and on the derived and imported measures."""

from collections.abc import Iterator

import pandas as pd

from analysis.presentation import apa
from analysis.presentation.blocks import Blocks, DataTable, Heading, Paragraph
from analysis.results.results import AnalysisResults
from analysis.sources.dataset import Dataset
from analysis.sources.store.enrolment_scores import get_enrolment_instruments
from analysis.text_formatting import format_count
from protocols.derived_measures import DERIVED_MEASURES, format_measure_name

_SUMMARY_COLUMNS = ["n", "M", "SD", "Median", "Lowest", "Highest"]


def build_measures_section(results: AnalysisResults) -> Blocks:
    """Yield descriptive statistics of each participant's and each exposure's measures in `results`."""
    dataset = results.dataset
    if rows := list(_iter_participant_rows(dataset)):
        yield Heading("Measured once for each participant")
        text_columns = ["Measure", "Group"] if dataset.groups else ["Measure"]
        yield DataTable([*text_columns, *_SUMMARY_COLUMNS], rows, len(text_columns))
    samples = dataset.measures.dropna(subset="period")
    samples = samples[~(samples["time_s"] < 0)]
    if len(samples):
        yield Heading("Measured during each exposure")
        yield _build_exposure_table(dataset, samples)
    if note := _describe_missing_flow(dataset, samples):
        yield Paragraph(note, "aside")
    if not (rows or len(samples)):
        yield Paragraph("The study has no enrolment score, frame log or imported measure.", "aside")


def _iter_participant_rows(dataset: Dataset) -> Iterator[list[object]]:
    participants = dataset.participants[dataset.participants["participant"].isin(dataset.participant_codes)]
    columns = {
        apa.format_scale_name(name, scale): participants[f"{name}.{scale}"]
        for name, instrument in get_enrolment_instruments(dataset.studies[0].plans).items()
        for scale in instrument.scale_names
        if f"{name}.{scale}" in participants
    }
    for name, rows in dataset.measures[dataset.measures["period"].isna()].groupby("measure"):
        columns[str(name)] = participants["participant"].map(rows.groupby("participant")["value"].mean())
    for name, values in columns.items():
        for group in dataset.groups:
            yield [name, dataset.get_level_label("group", group), *_summarise(values[participants["group"] == group])]
        if not dataset.groups:
            yield [name, *_summarise(values)]


def _build_exposure_table(dataset: Dataset, samples: pd.DataFrame) -> DataTable:
    exposure_means = samples.groupby(["measure", "participant", "period"], as_index=False)["value"].mean()
    exposure_means = exposure_means.merge(dataset.sessions[["participant", "period", "condition"]])
    means = exposure_means.groupby(["measure", "condition", "participant"])["value"].mean()
    cells = dict(list(means.groupby(["measure", "condition"])))
    names = sorted({name for name, _ in cells}, key=lambda name: (name not in DERIVED_MEASURES, name))
    definitions = [
        f"{measure.label} is {measure.definition}." for name, measure in DERIVED_MEASURES.items() if name in names
    ]
    return DataTable(
        ["Measure", "Condition", *_SUMMARY_COLUMNS],
        [
            [format_measure_name(name), dataset.get_label(condition), *_summarise(cells[name, condition])]
            for name in names
            for condition in dataset.conditions
            if (name, condition) in cells
        ],
        text_column_count=2,
        note=" ".join(["Each participant counts once, with their mean from the exposure's start.", *definitions]),
    )


def _summarise(values: pd.Series) -> list[object]:
    statistics = values.astype(float).agg(["mean", "std", "median", "min", "max"])
    decimals = 3 if values.abs().max() < 1 else 2
    return [int(values.count()), *(apa.format_number(value, decimals) for value in statistics)]


def _describe_missing_flow(dataset: Dataset, samples: pd.DataFrame) -> str | None:
    """Return why some exposures with a frame log among `samples` have no viewport flow, or None if all have it."""
    exposures = samples[["measure", "participant", "period"]].drop_duplicates()["measure"].value_counts()
    if (missing_count := exposures.get("head_sway", 0) - exposures.get("viewport_flow", 0)) <= 0:
        return None
    return (
        f"The optical flow in the viewport is not available for {format_count(missing_count, 'exposure')}. Their clips "
        "were prepared by a release that did not measure it, or were replaced by an amendment."
    )
