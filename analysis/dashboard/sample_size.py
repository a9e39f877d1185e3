"""The page that plans a sample size, as `sealegs power` does."""

import streamlit as st

from analysis.dashboard.block_renderer import show_blocks
from analysis.presentation.sections.sample_size import build_sample_size_section, list_effects
from analysis.results.power_plan import build_power_design, select_hypothesis, set_assumptions
from analysis.results.results import AnalysisResults
from analysis.stats.power import PowerDesign, compute_sample_size

_OWN_DESIGN, _WITHIN_DESIGN, _BETWEEN_DESIGN = "This one", "Conditions within participants", "Separate groups"
_MAX_LEVEL_COUNT = 16


def show_sample_size(results: AnalysisResults | None) -> None:
    """Show the sample sizes for the design and the observed effects of `results`, if any, or for another design."""
    design, is_own_design = _select_design(results)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        scale = design.effect_scale
        label = f"Smallest effect that matters ({scale.label.removeprefix("Cohen's ").replace('_', '')})"
        effect = st.number_input(label, 0.05, float(scale.high), None, 0.05, placeholder="Optional")
        target_power = st.number_input("Power (%)", 50, 99, 80, 5) / 100
        dropout = st.number_input("Dropout (%)", 0, 90, 0, 5) / 100
    effects = {effect: "Your own"} if effect else {}
    effects |= {size: source for size, source in list_effects(design, results).items() if size != effect}
    sizes = [compute_sample_size(design, size, target_power, dropout) for size in effects]
    studies = results.dataset.studies if results and is_own_design else ()
    planned_count = sum(study.current_plan.protocol.participants for study in studies)
    show_blocks(build_sample_size_section(design, sizes, target_power, planned_count, effects))


def _select_design(results: AnalysisResults | None) -> tuple[PowerDesign, bool]:
    """Show the choice of design, and return it with whether it is that of `results`."""
    choices = [_OWN_DESIGN] * bool(results) + [_WITHIN_DESIGN, _BETWEEN_DESIGN]
    with st.container(horizontal=True):
        choice = st.selectbox("Design", choices)
        if results and choice == _OWN_DESIGN:
            return _select_own_design(results), True
        is_within = choice == _WITHIN_DESIGN
        count = st.number_input("Conditions, with the control" if is_within else "Groups", 2, _MAX_LEVEL_COUNT)
        alpha = st.number_input("α", 0.001, 0.2, 0.05, 0.005, "%.3f")
    return build_power_design(None, count if is_within else None, alpha, None if is_within else count), False


def _select_own_design(results: AnalysisResults) -> PowerDesign:
    """Show the choice among the hypotheses of `results` and the inputs that its test needs, and return its design."""
    names, name = [hypothesis.name for hypothesis in results.plan.hypotheses], None
    if len(names) > 1 and (default := select_hypothesis(results.plan.hypotheses)):
        name = st.selectbox("Hypothesis", names, names.index(default.name))
    design = build_power_design(results, hypothesis_name=name)
    stop_rate = pair_count = None
    if design.stop_rate:
        stop_rate = st.number_input("Exposures stopped (%)", 1, 100, round(100 * design.stop_rate), 5) / 100
    if design.pairs:
        pair_count = st.number_input("Pairs from each participant", 2, value=design.pairs)
    return set_assumptions(design, stop_rate, pair_count)
