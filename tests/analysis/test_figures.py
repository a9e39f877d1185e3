"""The figures and dashboard pages of each kind of design."""

import io
import json
import re
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from analysis.dashboard import archives
from analysis.presentation import section_registry
from analysis.presentation.blocks import Figure
from analysis.presentation.figures.files import render_figure_file, render_svg
from analysis.presentation.figures.hypotheses import compute_survival_band
from analysis.presentation.figures.levels import Levels
from analysis.presentation.figures.means import MeansLayout, plot_points_and_means
from analysis.presentation.figures.style import FIGURE_WIDTH
from analysis.results.results import AnalysisResults
from analysis.sources.loader import load_dataset
from analysis.stats.survival import estimate_survival
from testkit import design_changes
from testkit.dashboard_driver import MARKUP, DashboardDriver
from testkit.study_builder import build_study


@pytest.fixture(scope="module")
def mixed_results(tmp_path_factory):
    changes = design_changes.MIXED_CHANGES | {"seed": 1}
    study_directory = build_study(tmp_path_factory.mktemp("mixed"), 6, with_incidents=True, changes=changes)
    return AnalysisResults(load_dataset([study_directory]))


def list_figures(results, section=section_registry.PRIMARY_RESULT):
    return {block.name: block for block in section.build_blocks(results) if isinstance(block, Figure)}


def iter_layers(chart):
    if "mark" in chart:
        yield chart
    for key in ("vconcat", "hconcat", "layer"):
        for view in chart.get(key, ()):
            yield from iter_layers(view)


def read_plotted_means(chart):
    layers = [layer for layer in iter_layers(chart) if layer["mark"]["type"] == "point"]
    return pd.DataFrame([row for layer in layers for row in layer["data"]["values"] if "mean" in row])


def read_svg_width(svg):
    return int(re.search(r' width="(\d+)"', svg)[1])


def test_primary_figure_shows_the_means_and_intervals_of_its_tests(table, tmp_path):
    complete = table["participant"].unique()[:2]
    is_dropped = ((table["participant"] == complete[0]) & (table["condition"] == "umad")) | (
        (table["participant"] == complete[1]) & (table["condition"] == "360vfi")
    )
    table[~is_dropped].to_csv(tmp_path / "t.csv", index=False)
    results = AnalysisResults(load_dataset([tmp_path / "t.csv"]))
    rows = list_figures(results)["primary-result"].build_chart()["vconcat"]
    assert len(rows) == 2
    for row, contrast in zip(rows, results.planned_contrasts, strict=True):
        means, paired = read_plotted_means(row), contrast.paired
        expected = {
            contrast.a: paired.mean_a,
            contrast.b: paired.mean_b,
            f"{contrast.a} − {contrast.b}": paired.mean_diff,
        }
        assert dict(zip(means["level"], means["mean"], strict=True)) == pytest.approx(expected, abs=1e-5)
        assert tuple(means.iloc[-1][["low", "high"]]) == pytest.approx(paired.ci95, abs=1e-5)
        assert set(means["n"]) == {paired.n}


def test_each_hypothesis_has_a_figure_of_its_own_estimates(mixed_results):
    results = mixed_results
    figures, by_name = list_figures(results), {result.hypothesis.name: result for result in results.hypotheses}
    assert list(figures) == list(by_name)
    for name, term in (("factorial", "group:frame:speed"), ("groups", "group"), ("trend", "exposure")):
        expected = sorted(mean.mean for mean in by_name[name].means if mean.term == term)
        assert sorted(read_plotted_means(figures[name].build_chart())["mean"]) == pytest.approx(expected, abs=1e-5)
    choice = by_name["choice"].tests[0]
    plotted = read_plotted_means(figures["choice"].build_chart()).set_index("level").loc[choice.a]
    assert tuple(plotted[["mean", "low", "high"]]) == pytest.approx((choice.estimate, *choice.ci95), abs=1e-5)
    for name in ("factorial", "stops", "dose"):
        svg = render_svg(figures[name])
        assert read_svg_width(svg) <= FIGURE_WIDTH + 10 and re.search(r"n\s=\s\d", svg), name
        assert ("Uses a headset every week" in svg) == (name == "factorial")


def test_survival_band_matches_r():
    """The values are those of `survfit(Surv(time, event) ~ 1)`."""
    curve = estimate_survival("a", np.array([1.0, 2, 2, 3, 5, 8]), np.array([1, 1, 0, 1, 0, 0], bool))
    expected = [
        [0, 1, 1, 1],
        [1, 0.8333, 0.5827, 1],
        [2, 0.6667, 0.3786, 1],
        [3, 0.4444, 0.1668, 1],
        [8, 0.4444, 0.1668, 1],
    ]
    assert compute_survival_band(curve).to_numpy() == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize("level_count", [2, 12])
def test_long_labels_are_whole_and_literal_within_the_figure_width(level_count):
    labels = [f'Stabilised "{index}" ]\' {MARKUP} Donaudampfschifffahrt 酔い' for index in range(level_count)]
    points = pd.DataFrame({"participant": "P", "level": labels, "value": 1.0})
    chart = plot_points_and_means(points, Levels.from_names("condition", labels), "Score", MeansLayout())
    svg = render_svg(Figure(lambda: chart, ""))
    assert read_svg_width(svg) <= FIGURE_WIDTH + 10 and "…" not in svg and "<b " not in svg
    assert svg.count("Donaudampfschifffahrt") == svg.count("酔い") == level_count
    assert b"NotoSansCJK" in render_figure_file(Figure(lambda: chart, ""), "pdf")


def test_saved_figures_have_own_names_and_a_stamp_when_simulated(three_way_csv, monkeypatch):
    monkeypatch.setattr(section_registry, "REPORT_SECTIONS", (section_registry.PRIMARY_RESULT,))
    dataset = load_dataset([three_way_csv])
    assert "Simulated" not in render_svg(list_figures(AnalysisResults(dataset))["primary-result"])
    archive = zipfile.ZipFile(
        io.BytesIO(archives.build_figure_archive(AnalysisResults(replace(dataset, simulated=True))))
    )
    assert archive.namelist() == ["primary-result.svg", "primary-result.pdf", "primary-result.png", "captions.txt"]
    assert b"Simulated participants" in archive.read("primary-result.svg")
    assert archive.read("primary-result.pdf").startswith(b"%PDF")
    width_points = float(re.search(rb"/MediaBox \[0 0 ([\d.]+)", archive.read("primary-result.pdf"))[1])
    assert width_points / 72 * 25.4 == pytest.approx(180, abs=10)
    image = Image.open(archive.open("primary-result.png"))
    assert image.info["dpi"] == pytest.approx((300, 300), abs=0.1)
    assert image.width / 300 * 25.4 == pytest.approx(180, abs=10)


def test_condition_has_one_colour_in_every_figure(mixed_results):
    sections = (section_registry.PRIMARY_RESULT, section_registry.SYMPTOMS, section_registry.MEASURES)
    figures = {name: figure for section in sections for name, figure in list_figures(mixed_results, section).items()}
    colours = set()
    for layer in (layer for figure in figures.values() for layer in iter_layers(figure.build_chart())):
        palette = layer["encoding"].get("color", {}).get("scale", {}).get("range", ())
        for row in layer["data"]["values"] if palette else ():
            if (name := row.get("series", row.get("level"))) in ("none-low", "grid-low"):
                colours.add((name, palette[int(row["series_index"])]))
    assert colours == {("none-low", "#0072b2"), ("grid-low", "#009e73")}
    assert {"measure-head-speed", "measure-head-sway"} <= set(figures)


@pytest.mark.parametrize(
    "changes, expected_tabs, absent_tabs",
    [
        (design_changes.EXTERNAL_CHANGES, {"Finding", "Ratings over time"}, {"Effect sizes", "Playback health"}),
        (
            design_changes.build_trial_changes(2, 2),
            {"Finding", "Where people looked"},
            {"Symptoms", "Ratings over time"},
        ),
    ],
    ids=["external", "trials"],
)
def test_design_has_only_the_tabs_that_fit_it(tmp_path, changes, expected_tabs, absent_tabs):
    tabs = DashboardDriver(build_study(tmp_path, 3, changes=changes | {"seed": 1})).visit_all_tabs()
    assert expected_tabs <= {title for title, tab in tabs.items() if tab.charts} and not absent_tabs & set(tabs)


def test_blind_study_of_groups_shows_no_group(tmp_path):
    tabs = DashboardDriver(build_study(tmp_path, 2, blind=True, changes=design_changes.MIXED_CHANGES)).visit_all_tabs()
    del tabs["Manipulation check"]  # names conditions, but links none to a session
    for title, tab in tabs.items():
        assert not re.search("novice|expert|a headset|Rest frame|grid-", tab.text + json.dumps(tab.charts)), title
