"""Derives the design whose power is computed from a protocol or a dataset, and the effects that a dataset observed."""

import math
from collections.abc import Sequence
from dataclasses import replace

from analysis.results.hypotheses import HypothesisResult, PlannedTest, list_planned_tests
from analysis.results.results import AnalysisResults
from analysis.stats.factorial import TermTest
from analysis.stats.independent import IndependentResult
from analysis.stats.paired import PairedResult
from analysis.stats.power import DEFAULT_STOP_RATE, PowerDesign
from analysis.text_formatting import format_list
from protocols.analysis_plan import MODEL_TESTS, PAIRED_TESTS, UNPAIRED_TESTS, Hypothesis
from protocols.common.errors import SealegsError
from protocols.design_outline import DesignOutline, outline_protocol
from protocols.hypothesis_resolution import HypothesisResolver
from protocols.schedule import get_cycle_size
from protocols.schema import Protocol

MIN_OBSERVED_EFFECT = 0.05
"""A smaller effect would need thousands of participants, so it is not offered."""


def build_power_design(
    source: Protocol | AnalysisResults | None,
    condition_count: int | None = None,
    alpha: float | None = None,
    group_count: int | None = None,
    hypothesis_name: str | None = None,
) -> PowerDesign:
    """Return the design of `hypothesis_name` in `source`, or of its main test. The other arguments override it."""
    design = PowerDesign()
    if source is None and hypothesis_name:
        raise SealegsError(f"--hypothesis {hypothesis_name} has no plan to refer to.", "Name a study or a table too.")
    if isinstance(source, AnalysisResults) and source.dataset.studies:
        source = source.dataset.studies[0].current_plan.protocol
    if isinstance(source, Protocol):
        analysis, outline = source.analysis, outline_protocol(source)
        design = PowerDesign(len(source.conditions), len(source.contrasts) or 1, analysis.alpha, analysis.test)
        design = replace(design, cycle=get_cycle_size(source) if source.groups or source.trials else None)
        design = _adapt_design(design, HypothesisResolver(analysis, outline, {}).list_tests(), outline, hypothesis_name)
    elif source:
        plan, outline = source.plan, source.dataset.outline
        design = PowerDesign(len(source.dataset.conditions), len(plan.contrasts) or 1, plan.alpha, plan.test)
        design = _adapt_design(
            replace(design, cycle=len(outline.groups) or None), plan.hypotheses, outline, hypothesis_name
        )
    if group_count is not None and condition_count is not None:
        raise SealegsError("--groups and --conditions describe different tests.", "Give the one that is primary.")
    if condition_count is not None:
        test = design.test if design.is_paired else "t"
        design = PowerDesign(condition_count, condition_count - 1, design.alpha, test)
    if group_count is not None:
        design = PowerDesign(1, 1, design.alpha, "welch" if group_count == 2 else "anova", group_count, group_count)
    return design if alpha is None else replace(design, alpha=alpha)


def set_assumptions(design: PowerDesign, stop_rate: float | None, pair_count: int | None) -> PowerDesign:
    """Return `design` with any `stop_rate` and `pair_count`. Raise SealegsError if its test does not use one."""
    for option, value, test in (("--stop-rate", stop_rate, "log_rank"), ("--pairs", pair_count, "rmcorr")):
        if value is not None and design.test != test:
            raise SealegsError(
                f'{option} {value:g} applies to test = "{test}", not "{design.test}".',
                "Omit it, or name such a hypothesis of the study with --hypothesis.",
            )
    if stop_rate is not None and not 0 < stop_rate <= 1:
        raise SealegsError(f"--stop-rate {stop_rate:g} is out of range.", "Give a fraction above 0 and up to 1.")
    return replace(design, stop_rate=stop_rate or design.stop_rate, pairs=pair_count or design.pairs)


def select_hypothesis(hypotheses: Sequence[Hypothesis], name: str | None = None) -> Hypothesis | None:
    """Return the one of `hypotheses` with `name`. The default is the first that compares means, or else the first."""
    if name is None:
        return next(iter([*filter(_is_comparison_of_means, hypotheses), *hypotheses]), None)
    if hypothesis := next((hypothesis for hypothesis in hypotheses if hypothesis.name == name), None):
        return hypothesis
    names = format_list(hypothesis.name for hypothesis in hypotheses)
    raise SealegsError(f"--hypothesis {name} is not in the plan.", f"The plan has {names}." if names else "Omit it.")


def _adapt_design(
    design: PowerDesign, hypotheses: Sequence[Hypothesis], outline: DesignOutline, name: str | None
) -> PowerDesign:
    """Return `design` for the one of `hypotheses` that `name` selects, in the family of all of them."""
    if not (hypothesis := select_hypothesis(hypotheses, name)):
        return design
    family_size = sum(len(list_planned_tests(member, outline)) for member in hypotheses)
    group_count = len(outline.group_conditions)
    design = replace(design, contrasts=family_size, groups=group_count, one_sided=hypothesis.alternative != "two-sided")
    selected_groups = outline.select_groups(hypothesis.where)
    if hypothesis.test == "rmcorr":
        pair_count = _count_exposures(hypothesis, outline)
        return replace(design, test="rmcorr", tested_groups=len(selected_groups), pairs=max(pair_count, 2))
    if hypothesis.test == "binomial":
        choice_count = _count_choices(hypothesis, outline)
        return replace(design, test="binomial", tested_groups=len(selected_groups), levels=choice_count)
    design = _adapt_to_comparison(design, hypothesis, outline)
    if hypothesis.test == "log_rank":
        levels = hypothesis.contrast or outline.list_levels(hypothesis.factors[0], hypothesis.where)
        return replace(design, test="log_rank", levels=len(levels), stop_rate=DEFAULT_STOP_RATE)
    return design


def _count_choices(hypothesis: Hypothesis, outline: DesignOutline) -> int:
    """Return k such that a level of the term of `hypothesis` has 1 / k of the conditions that `outline` offers."""
    level_count = len(outline.list_levels(hypothesis.factors[0], hypothesis.where))
    counts = (
        math.ceil(len(outline.group_conditions[group]) * min(level_count, len(kept)) / len(kept))
        for group, kept in outline.select_groups(hypothesis.where).items()
    )
    return max(2, *counts)


def _count_exposures(hypothesis: Hypothesis, outline: DesignOutline) -> int:
    """Return the fewest exposures of a participant of `outline` that the filter of `hypothesis` keeps."""
    kept_count = min(map(len, outline.select_groups(hypothesis.where).values()))
    exposure_count = len(outline.list_levels("exposure", hypothesis.where))
    return exposure_count * kept_count // max(map(len, outline.group_conditions.values()))


def _adapt_to_comparison(design: PowerDesign, hypothesis: Hypothesis, outline: DesignOutline) -> PowerDesign:
    """Return `design` with the test of means and the groups that compare the levels of `hypothesis` in `outline`."""
    test = hypothesis.test if hypothesis.test in (*PAIRED_TESTS, *UNPAIRED_TESTS) else None
    cell_count = _count_between_cells(hypothesis, hypothesis.terms[0], outline)
    if test in UNPAIRED_TESTS or cell_count > 1:
        tested_count = 2 if test or hypothesis.contrast else cell_count
        test = test or ("welch" if tested_count == 2 else "anova")
        is_pooled = hypothesis.terms[0] not in ("group", "condition")  # each level of a factor pools several groups
        groups = max(cell_count, 2) if is_pooled else max(design.groups, cell_count)
        return replace(design, test=test, groups=groups, tested_groups=tested_count)
    return replace(design, test=test or "t", tested_groups=len(outline.select_groups(hypothesis.where)))


def _is_comparison_of_means(hypothesis: Hypothesis) -> bool:
    return hypothesis.test in (*PAIRED_TESTS, *UNPAIRED_TESTS, *MODEL_TESTS, "trend")


def _count_between_cells(hypothesis: Hypothesis, term: str, outline: DesignOutline) -> int:
    return math.prod(
        len(outline.list_levels(factor, hypothesis.where))
        for factor in term.split(":")
        if outline.varies_within_participant(factor, hypothesis.where) is False
    )


def list_observed_effects(
    results: AnalysisResults, design: PowerDesign
) -> list[tuple[HypothesisResult, PlannedTest, float]]:
    """Return each planned test of `results` that is of the kind in `design`, with the size of its own effect."""
    effects = [
        (result, test, abs(_convert_to_effect(result, test, design) or 0))
        for result in results.primary_results
        for test in result.tests
    ]
    scale = design.effect_scale
    return [entry for entry in effects if scale.null + MIN_OBSERVED_EFFECT <= entry[2] <= scale.high]


def _convert_to_effect(result: HypothesisResult, test: PlannedTest, design: PowerDesign) -> float | None:
    """Return the effect of `test` on the scale of `design`. An F test's d is the one with the same noncentrality."""
    if design.test in ("binomial", "log_rank", "rmcorr"):
        if result.hypothesis.test != design.test or test.estimate is None:  # a log-rank test estimates nothing
            return None
        return max(test.estimate, 1 - test.estimate) if design.test == "binomial" else test.estimate
    details = test.details
    if isinstance(details, PairedResult):
        return details.d_z if design.is_paired else None
    if isinstance(details, IndependentResult):
        return None if design.is_paired else details.hedges_g
    if result.hypothesis.test == "trend" and design.is_paired and test.statistic is not None:
        return test.statistic / math.sqrt(test.n)
    if not isinstance(details, TermTest):
        return None
    cell_count = _count_between_cells(result.hypothesis, str(test.term), result.outline)
    if design.is_paired:
        return math.sqrt(details.f / test.n) if cell_count == details.df1 == 1 else None
    if cell_count == design.tested_groups == details.df1 + 1:
        return math.sqrt(2 * details.f * details.df1 * cell_count / test.n)
    return None
