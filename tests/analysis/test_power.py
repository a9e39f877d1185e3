"""The power of the tests that compare no means. testkit/data/power.R holds the R call behind each number."""

import json

import pytest
from typer.testing import CliRunner

from analysis.results.power_plan import build_power_design
from analysis.stats.power import PowerDesign, compute_power, compute_sample_size
from protocols.common.errors import SealegsError
from protocols.storage.study_directory import parse_protocol
from protocols.storage.templates import fill_template
from study.cli.main import app
from testkit.dashboard_driver import DashboardDriver
from testkit.design_changes import MIXED_CHANGES
from testkit.study_builder import build_study

SIMULATION_MARGIN = 0.01  # two standard errors of 10,000 studies
HYPOTHESES = [
    {"name": "choice", "test": "binomial", "instrument": "preference", "contrast": ["umad", "original"]},
    {"name": "stops", "test": "log_rank"},
    {"name": "speed", "test": "rmcorr", "instrument": "ssq", "outcome": "post", "against": "head_speed"},
]


def test_binomial_power_matches_r():
    design, one_sided_design = PowerDesign(test="binomial"), PowerDesign(test="binomial", contrasts=2, one_sided=True)
    assert [compute_power(design, p, 30) for p in (0.7, 0.3)] == pytest.approx([0.58881596308] * 2, rel=1e-9)
    assert compute_power(one_sided_design, 0.75, 25) == pytest.approx(0.72650621153, rel=1e-9)
    assert compute_power(design, 0.7, 49) > 0.8 > compute_power(design, 0.7, 53)
    assert compute_sample_size(design, 0.7).needed == 54


@pytest.mark.parametrize(
    ("design", "effect", "participant_count", "simulated_power", "max_shortfall"),
    [
        (PowerDesign(test="log_rank", groups=2, tested_groups=2, stop_rate=0.3), 0.5, 200, 0.7528, 0.03),
        (PowerDesign(test="log_rank", groups=3, tested_groups=3, levels=3, stop_rate=0.5), 0.5, 240, 0.7928, 0.03),
        (PowerDesign(test="log_rank", stop_rate=0.8), 2, 60, 0.7229, 0.1),
        (PowerDesign(test="rmcorr", pairs=4), 0.3, 20, 0.6582, SIMULATION_MARGIN),
    ],
)
def test_formula_does_not_overstate_simulated_power(design, effect, participant_count, simulated_power, max_shortfall):
    assert -max_shortfall < compute_power(design, effect, participant_count) - simulated_power < SIMULATION_MARGIN


def test_default_is_the_first_comparison_of_means():
    protocol = parse_protocol(fill_template("quick", changes=MIXED_CHANGES))
    assert build_power_design(protocol).effect_scale.name in ("d", "d_z")
    choice = build_power_design(protocol, hypothesis_name="choice")
    assert (choice.test, choice.levels, choice.tested_groups) == ("binomial", 2, 2)


@pytest.fixture(scope="module")
def planned_study(tmp_path_factory):
    changes = {"questionnaires.final": ["preference"], "analysis": {"hypotheses": HYPOTHESES}}
    return build_study(tmp_path_factory.mktemp("power") / "study", 3, template="three-way", changes=changes)


def run_power(*arguments):
    result = CliRunner().invoke(app, ["power", *map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def test_power_design_uses_the_test_of_the_selected_hypothesis(planned_study):
    choice = run_power(planned_study, "--effect", 0.8)
    assert (choice["test"], choice["contrasts"], choice["levels"]) == ("binomial", 3, 3)
    stops = run_power(planned_study, "--hypothesis", "stops", "--effect", 0.5, "--stop-rate", 0.4)
    assert (stops["levels"], stops["stop_rate"], stops["sizes"][0]["hazard_ratio"]) == (3, 0.4, 0.5)
    few, many = (
        run_power(planned_study, "--hypothesis", "speed", "--effect", 0.3, *pairs) for pairs in ((), ("--pairs", 9))
    )
    assert few["pairs"] == 3 and few["sizes"][0]["needed"] > 3 * many["sizes"][0]["needed"]


@pytest.mark.parametrize(
    "options", ["--effect 0.5", "--effect -0.7", "--pairs 4", "--hypothesis absent", "--stop-rate 0 --hypothesis stops"]
)
def test_invalid_option_is_rejected(planned_study, options):
    with pytest.raises(SealegsError, match=options.split()[0]):
        run_power(planned_study, *options.split())


def test_dashboard_plans_the_selected_hypothesis(planned_study):
    driver = DashboardDriver(planned_study)
    assert "exact binomial test" in driver.open_page("How many do we need?").text
    driver.find_widget("selectbox", "Hypothesis").select("stops")
    driver.run()
    driver.find_widget("number_input", "Exposures stopped (%)").set_value(55)
    assert "55% of all exposures" in driver.run().text
