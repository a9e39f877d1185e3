"""The output of `sealegs power`, and of the pages that plan a sample size."""

from collections.abc import Mapping
from dataclasses import asdict

from analysis.presentation import apa
from analysis.presentation.blocks import Blocks, DataTable, Paragraph
from analysis.presentation.hypothesis_text import format_measure_name, format_test_name
from analysis.results.power_plan import list_observed_effects
from analysis.results.results import AnalysisResults
from analysis.stats.power import PowerDesign, SampleSize, compute_power
from analysis.text_formatting import format_count

_EXAMPLE_EFFECTS = {
    "d_z": {0.3: "", 0.4: "", 0.5: "", 0.581: "U-MAD study, disorientation", 0.8: "", 0.896: "U-MAD study, total"},
    "d": {0.3: "", 0.471: "U-MAD study, disorientation", 0.591: "U-MAD study, total", 0.8: "", 1.0: ""},
    "proportion": dict.fromkeys((0.6, 0.7, 0.8, 0.9), ""),
    "hazard_ratio": dict.fromkeys((0.7, 0.5, 0.3, 0.2), ""),
    "r": dict.fromkeys((0.2, 0.3, 0.5, 0.7), ""),
}
_EFFECT_DEFINITIONS = {
    "d_z": "d_z is the mean difference within participants over the SD of the differences.",
    "d": "d is the difference between the two most different groups over the SD within a group.",
    "proportion": "The proportion is of those who choose either of the two.",
    "hazard_ratio": "The hazard ratio is between the two most different levels. {stop_rate:.0%} of all exposures are "
    "taken to be stopped for sickness.",
    "r": "Each participant is taken to give {pairs} independent pairs of values.",
}


def list_effects(design: PowerDesign, results: AnalysisResults | None = None) -> dict[float, str]:
    """Return the effects to list for `design`, each with its source if it has one: those of `results` first."""
    observed = {}
    if results:
        source = "This study" if results.dataset.studies else "This table"
        for result, test, effect in list_observed_effects(results, design):
            name = f"{format_measure_name(result.hypothesis)}, {format_test_name(results.dataset, test)}"
            observed[effect] = f"{source}: {name}"
    return observed | _EXAMPLE_EFFECTS[design.effect_scale.name]


def build_sample_size_section(
    design: PowerDesign,
    sizes: list[SampleSize],
    target_power: float,
    planned_count: int | None,
    sources: Mapping[float, str] | None = None,
) -> Blocks:
    """Yield a table of the `sizes` that `design` needs for `target_power`, and the power of any `planned_count`.

    `sources` names where each effect comes from, and defaults to `list_effects`.
    """
    sources = sources or list_effects(design)
    scale = design.effect_scale
    is_between = scale.name == "d" or (design.groups > 1 and not design.is_paired)
    counts = f"{design.groups} equal groups" if is_between else format_count(design.conditions, "condition")
    sides = "" if design.test in ("anova", "log_rank") else "one-sided " if design.one_sided else "two-sided "
    yield Paragraph(
        f"People needed in all for {100 * target_power:g}% power, with {counts} and "
        f"{format_count(design.contrasts, 'contrast')}, by a {sides}{apa.TEST_NAMES[design.test]} at "
        f"α = {design.alpha:g}."
    )
    columns = ["As in", scale.label[0].upper() + scale.label[1:], "Needed", "Balanced", "To recruit"]
    rows: list[list[object]] = [
        [sources.get(size.effect, ""), f"{size.effect:.3g}", size.needed, size.balanced, size.to_recruit]
        for size in sizes
    ]
    if planned_count:
        columns.append(f"Power with the planned {planned_count}")
        for row, size in zip(rows, sizes, strict=True):
            row.append(f"{compute_power(design, size.effect, planned_count):.0%}")
    definition = _EFFECT_DEFINITIONS[scale.name].format_map(asdict(design))
    if design.test == "binomial" and design.levels != 2:
        definition += f" Together they are taken to get 2 in {design.levels} of the choices."
    note, source_column_count = f"{definition} A balanced sample fills every group and order equally.", 1
    if not any(row[0] for row in rows):
        columns, rows, source_column_count = columns[1:], [row[1:] for row in rows], 0
    yield DataTable(columns, rows, source_column_count, note)
    if design.contrasts > 1:
        yield Paragraph(f"Each contrast is planned at Holm's strictest step, α / {design.contrasts}.", "aside")
    yield Paragraph(
        "An observed effect is uncertain, and a published one tends to be too large. Plan for the smallest effect "
        "that would matter.",
        "aside",
    )
