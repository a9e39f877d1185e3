"""Groups in the console, and that nothing which a blind operator can see depends on a participant's group."""

import re
import time
from itertools import count

import pytest

from protocols.storage.study_directory import StudyDirectory
from protocols.storage.templates import create_study
from study.plan import allocation
from study.store.sql import execute_sql
from study.workflow.enrolment import withdraw_participant
from study.workflow.steps import Step
from tests.study.cli_helpers import run_cli
from tests.study.console.app_test_pages import get_page_text, open_page
from tests.study.fake_playback import open_empty_study, query_rows

TIME_PATTERN = re.compile(r"\d{4}-?\d\d-?\d\d[ T-]\d\d:?\d\d:?\d\d[\d.]*|\d{10}\.\d+")
# The groups, and the step that the participants reach. Unequal groups differ once the shorter one has finished.
DESIGNS = {
    "mixed": ([["original", "umad"], ["360vfi", "360vfi"]], Step.DEBRIEF),
    "unequal": ([["original"], ["umad", "umad", "360vfi"]], Step.POST),
}


def capture_blind_outputs(directory, design, first_group, monkeypatch):
    """Return each page, command output, view, export and file name of a study whose first slot has `first_group`."""
    sequences, last_step = DESIGNS[design]
    groups = [{"name": f"arm-{index}", "conditions": names} for index, names in enumerate(sequences)]
    codes = count()
    monkeypatch.setattr(allocation, "redraw_unused_seed", lambda study: None)
    monkeypatch.setattr(allocation, "_generate_session_code", lambda study: f"S{next(codes)}")
    changes = {"groups": groups, "design__stratify_by": ["gender"], "clips__1": {"name": "second"}}
    with open_empty_study(directory, **changes) as (study, builder):
        for seed in count():
            execute_sql(study, "UPDATE study SET secret_seed = ?", (seed,))
            if allocation.get_planned_group_name(study, 1) == first_group:
                break
        for number, code in enumerate(("dropout", "P1", "P2")):
            codes = count(100 * number)  # so that a code does not depend on the earlier participants' session counts
            builder.enrol_participant(code)
            builder.run_steps(code, until=last_step if number else Step.POST)
            if not number:
                withdraw_participant(study, code, "choice")
        outputs = {}
        for (view,) in query_rows(study, "SELECT name FROM sqlite_schema WHERE type = 'view'"):
            outputs[view] = repr(query_rows(study, f"SELECT * FROM {view}"))
    for command in ("status", "schedule", "log"):
        outputs[command] = run_cli(command, directory) + run_cli(command, directory, "--json")
    outputs["record"] = run_cli("correct", directory, "--participant", "P1")
    outputs["analysis"] = run_cli("analyze", directory)
    outputs["export"] = run_cli("export", directory, directory / "export", "--private")
    for path in sorted(directory.rglob("*")):
        is_text = path.is_file() and path.parent.name in ("export", "logs")
        outputs[TIME_PATTERN.sub("", str(path.relative_to(directory)))] = path.read_text("utf-8") if is_text else ""
    for name, code in (("participants", None), ("records", None), ("session", "P1"), ("session", "dropout")):
        outputs[f"page {name} {code}"] = get_page_text(open_page(directory, name, code))
    return {name: TIME_PATTERN.sub("", text.replace(directory.name, "")) for name, text in outputs.items()}


@pytest.mark.parametrize("design", DESIGNS)
def test_blind_outputs_are_independent_of_group(tmp_path, monkeypatch, design):
    first, second = (capture_blind_outputs(tmp_path / f"twin{n}", design, f"arm-{n}", monkeypatch) for n in range(2))
    assert first.keys() == second.keys()
    for name in first:
        assert first[name] == second[name], name
    assert "gender: " in first["page records None"]
    assert "P2" in first["export/participants.csv"]


def test_groups_strata_and_factors_are_set_up_in_the_form(tmp_path):
    directory = StudyDirectory(tmp_path)
    create_study(
        directory,
        "quick",
        changes={"groups": [{"name": "once", "conditions": ["umad"]}], "conditions.2.label": "Original"},
    )
    app = open_page(tmp_path, "setup")

    def find_widget(widgets, label, index=0):
        return [widget for widget in widgets if widget.label == label][index]

    find_widget(app.multiselect, "Its conditions").select("umad 1")
    find_widget(app.multiselect, "Balance within").select("gender")
    find_widget(app.text_input, "Factors", 1).set_value("method = ours, speed = high")
    find_widget(app.text_input, "Label", 1).set_value("<b>Ours</b>")
    find_widget(app.text_input, "Ranges begin at").set_value("30; 50")
    find_widget(app.button, "Add a group").click().run()
    protocol = directory.load_protocol()
    assert [group.conditions for group in protocol.groups] == [("umad", "umad"), ("original",)]
    assert (protocol.design.stratify_by, protocol.demographics[0].cut_points) == (("gender",), (30, 50))
    assert protocol.conditions[1].factors == {"method": "ours", "speed": "high"}
    assert "<td>&lt;b&gt;Ours&lt;/b&gt;, &lt;b&gt;Ours&lt;/b&gt;</td>" in get_page_text(app)


def test_hypotheses_are_edited_in_the_form(tmp_path):
    directory = StudyDirectory(tmp_path)
    create_study(directory, "quick")
    app = open_page(tmp_path, "setup")

    def find_widget(widgets, label):
        return next(widget for widget in widgets if widget.label == label)

    find_widget(app.button, "Add a hypothesis").click().run()
    find_widget(app.selectbox, "Test").select("Mixed model")
    find_widget(app.text_input, "Covariates").set_value("age; baseline")
    find_widget(app.text_input, "Only").set_value("condition = original | umad")
    find_widget(app.button, "Add a hypothesis").click().run()
    first, _ = directory.load_protocol().analysis.hypotheses
    assert (first.test, first.covariates, first.where) == (
        "mixed",
        ("age", "baseline"),
        {"condition": ("original", "umad")},
    )
    find_widget(app.button, "Remove the hypothesis hypothesis").click().run()
    assert [hypothesis.name for hypothesis in directory.load_protocol().analysis.hypotheses] == ["hypothesis-2"]


def test_session_page_shows_the_instructions_as_text(tmp_path):
    conditions = [{"name": "original", "operator_instructions": "Give *one* piece."}]
    with open_empty_study(tmp_path, conditions=conditions) as (study, builder):
        study.clock.time = time.time() - 300  # the page reads the real clock, by which the baseline must be recent
        builder.enrol_participant("P1")
        builder.run_steps("P1", until=Step.TASK)
    assert "Give *one* piece." in [text.value for text in open_page(tmp_path, "session", "P1").text]
