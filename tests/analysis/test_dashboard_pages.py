"""The dashboard's pages, run in this process."""

import io
import json
import threading
import zipfile

import numpy as np
import pandas as pd
import pytest
from streamlit.delta_generator import DeltaGenerator

from analysis.dashboard import archives, block_renderer, launch, measure_loading
from analysis.dashboard.pages import PAGE_TITLES
from analysis.presentation import html
from analysis.presentation.sections.deviations import describe_deviation
from analysis.results.results import AnalysisResults
from analysis.sources.loader import load_dataset
from analysis.sources.store import snapshot
from study.store.answers import QuestionnaireContext, list_questions, save_answer
from study.store.study_handle import open_study
from study.workflow import operator_actions
from study.workflow.erasure import erase_participant
from study.workflow.steps import Step
from testkit.dashboard_driver import MARKUP, DashboardDriver
from testkit.study_builder import StudyBuilder, build_study
from testkit.table_formats import map_answers, to_csv_bytes


def test_participant_pages_say_what_happened_and_replay_the_attempt_that_counts(finished_study):
    driver = DashboardDriver(finished_study)
    driver.open_page("Who took part?")
    text = driver.open_tab("Deviations").text
    assert "P003" in text and describe_deviation("late_questionnaire") in text
    assert "Technical stop at 24 s" in driver.open_tab("Each participant").text
    driver.open_tab("Replay")
    exposure = driver.find_widget("selectbox", "Exposure")
    assert exposure.options[0].endswith("(does not count)") and exposure.value == exposure.options[1]


def test_page_that_was_open_during_erasure_saves_report_without_participant(tmp_path, monkeypatch):
    builders = {}
    monkeypatch.setattr(
        DeltaGenerator, "download_button", lambda _, label, build, *_args, **_kwargs: builders.update({label: build})
    )
    monkeypatch.setattr(html, "render_svg", lambda figure: "")
    driver = DashboardDriver(build_study(tmp_path, 2, with_incidents=True))
    driver.open_page("What can we publish?")
    driver.open_tab("Downloads")
    assert "W01" in builders["Save the report"]()
    with open_study(tmp_path) as study:
        erase_participant(study, "W01")
    assert "W01" not in builders["Save the report"]()


def test_large_study_shows_notice_until_measures_are_loaded(finished_study, monkeypatch):
    may_finish = threading.Event()
    thread = threading.Thread(target=may_finish.wait, daemon=True)
    thread.start()
    monkeypatch.setattr(measure_loading, "MAX_INLINE_EXPOSURES", 0)
    monkeypatch.setattr(measure_loading, "start_loading_measures", lambda dataset: thread)
    driver = DashboardDriver(finished_study)
    driver.open_page("What did they see?")
    assert measure_loading.LOADING_TEXT in driver.open_tab("Other measures").text
    may_finish.set()
    thread.join()
    assert "Head speed" in driver.open_tab("Other measures").text


def test_pages_use_the_study_and_the_measures_that_were_preloaded(finished_study, monkeypatch):
    config = launch.DashboardConfig.from_sources([finished_study])
    launch._load_dataset_version.cache_clear()
    launch.start_loading_measures.cache_clear()
    launch.preload_dashboard(config)
    assert launch.start_loading_measures.cache_info().currsize == 1
    launch.start_loading_measures(launch.load_cached_dataset(config)).join()
    monkeypatch.delattr(launch, "load_dataset")
    monkeypatch.delattr(snapshot, "read_participant_measures")
    driver = DashboardDriver(finished_study)
    driver.open_page("What did they see?")
    assert "Head speed" in driver.open_tab("Other measures").text


def test_only_a_figure_with_many_marks_is_drawn_on_a_canvas(finished_study, monkeypatch):
    driver = DashboardDriver(finished_study)
    assert driver.open_tab("All scales").charts[0]["usermeta"]["embedOptions"] == {"renderer": "svg"}
    monkeypatch.setattr(block_renderer, "MAX_SVG_MARKS", 20)
    assert driver.open_tab("All scales").charts[0]["usermeta"]["embedOptions"] == {"renderer": "canvas"}


def test_blind_study_shows_no_condition(blind_study):
    tabs = DashboardDriver(blind_study).visit_all_tabs()
    assert "The study is blind" in tabs["What did we find?"].text
    del tabs["Manipulation check"]  # names conditions, but links none to a session
    for title, tab in tabs.items():
        content = tab.text + json.dumps(tab.charts)
        assert not [word for word in ("umad", "360vfi", "were late", "#0072b2") if word in content], title


def test_pages_reload_when_empty_study_gains_a_participant(tmp_path):
    study_directory = build_study(tmp_path / "s", 0, changes={"title": MARKUP})
    driver = DashboardDriver(study_directory)
    tabs = driver.visit_all_tabs()
    assert len(driver.page_hashes) == len(PAGE_TITLES) and "Nobody has finished" in tabs["What did we find?"].text
    with open_study(study_directory) as study:
        builder = StudyBuilder(study, simulated=True)
        builder.enrol_participant(MARKUP)
        builder.run_steps(MARKUP)
        operator_actions.add_note(study, MARKUP, MARKUP)
    tabs = driver.visit_all_tabs()
    assert "1 person has a score" in tabs["Finding"].text
    assert tabs["Each participant"].text.count(MARKUP) >= 2
    assert [title for title, tab in tabs.items() if "Simulated participants" not in tab.text] == ["Open a table"]


def test_participant_page_keeps_unanswered_prompts_and_names_deviations(tmp_path):
    changes = {"questionnaires.during_every_seconds": 15}
    with open_study(build_study(tmp_path, 0, changes=changes)) as study:
        builder = StudyBuilder(study, simulated=True)
        builder.enrol_participant("P1")
        session = builder.run_steps("P1", until=Step.EXPOSURE).session
        builder.record_exposure("P1", "sickness", "participant", watched_fraction=0.75)
        for take, value in enumerate([2, None, None, 2, 1, 2], start=1):
            context = QuestionnaireContext(session, "during", take)
            save_answer(study, context, list_questions(study, "during")[0], value, "headset", 15 * take - 5)
        operator_actions.skip_questionnaire(study, "P1", "Too unwell.")
    driver = DashboardDriver(tmp_path)
    driver.open_page("Who took part?")
    tab = driver.open_tab("Each participant")
    line, _, unanswered, stop, _ = (
        pd.DataFrame(layer["data"]["values"]) for layer in tab.charts[0]["vconcat"][0]["layer"]
    )
    assert line["value"].fillna(-1).tolist() == [2, -1, -1, 2, 1, 2] and len(unanswered) == 2
    assert stop.to_numpy().tolist() == [[90, "Stopped for sickness"]]
    assert "The questionnaire after the exposure was skipped.Too unwell." in tab.text


def test_uploaded_table_accepts_a_column_override(table):
    driver = DashboardDriver()
    content = table.rename(columns={"participant": "who"}).replace("umad", MARKUP).to_csv(index=False).encode()
    assert "No column names the participant" in driver.upload_table(content).text
    driver.click_button("Apply")
    driver.open_page("Open a table")
    assert driver.find_widget("button", "Forget my answers")
    assert MARKUP in driver.open_page("What did we find?").text


def test_questions_are_answered_with_controls_and_survive_a_reload(table):
    driver = DashboardDriver()
    rows = map_answers(table, dict(enumerate(["nein", "etwas", MARKUP, "stark"])))
    text = driver.upload_table(to_csv_bytes(rows.rename(columns={"condition": "Filter", "period": "Scene"}))).text
    assert "Which answer stands for each of None" in text and "--" not in text
    assert "Which column names the condition?" in driver.click_button("Use this answer").text
    answer = driver.find_widget("selectbox", "Answer")
    answer.select_index(next(index for index, option in enumerate(answer.options) if "Filter" in option))
    driver.run()
    driver.click_button("Use this answer")
    assert "What did we find?" in driver.page_hashes
    reloaded = DashboardDriver(query_params={"table": driver.app.query_params["table"]})
    assert "M\xa0=\xa073.55 (SD\xa0=\xa051.39) with original" in reloaded.run().text


@pytest.mark.parametrize(
    "export_format, include_private, expected_name",
    [("csv", False, "answers.csv"), ("csv", True, "log.csv"), ("bids", False, "dataset_description.json")],
)
def test_study_archive_holds_the_export(finished_study, export_format, include_private, expected_name):
    content = archives.build_export_archive(load_dataset([finished_study]).studies, export_format, include_private)
    names = zipfile.ZipFile(io.BytesIO(content)).namelist()
    assert expected_name in names and ("log.csv" in names) == include_private


def test_tidy_data_of_a_table_gives_the_same_scores(three_way_csv, tmp_path):
    archive = zipfile.ZipFile(io.BytesIO(archives.build_table_archive(load_dataset([three_way_csv]))))
    archive.extractall(tmp_path)
    actual, expected = (AnalysisResults(load_dataset([path])) for path in (tmp_path / "answers.csv", three_way_csv))
    pd.testing.assert_frame_equal(actual.primary_scores, expected.primary_scores)


def test_uploaded_plan_and_column_roles_give_a_mixed_analysis(table):
    numbers = table["participant"].factorize()[0]
    content = table.assign(team=np.where(numbers % 2, "odd", "even"), years=20 + numbers).to_csv(index=False).encode()
    driver = DashboardDriver()
    plan = b'[[analysis.hypotheses]]\nname = "teams"\ntest = "anova"\nterms = ["group"]\ncovariates = ["age"]'
    driver.upload_table(content, ("plan.toml", plan, "text/plain"))
    for index, role, name in ((len(table.columns), "group", None), (len(table.columns) + 1, "covariate", "age")):
        driver.find_widget("selectbox", "Column").set_value(index)
        driver.run()
        meanings = driver.find_widget("selectbox", "Holds")
        meanings.set_value(next(option for option in meanings.options if option.startswith(role)))
        driver.run()
        if name:
            driver.find_widget("text_input", "Name").set_value(name)
        driver.click_button("Apply")
    text = driver.open_page("What did we find?").text
    assert "Planned test: teams" in text and "The covariate age" in text


def test_sample_size_page_offers_own_effect_and_other_designs(three_way_csv):
    driver = DashboardDriver(three_way_csv)
    assert "This table: SSQ total" in driver.open_page("How many do we need?").text
    driver.find_widget("selectbox", "Design").set_value("Separate groups")
    driver.run()
    driver.find_widget("number_input", "Smallest effect that matters (d)").set_value(0.5)
    assert "Your own0.5128" in driver.run().text  # 64 in each group, as R's power.t.test gives
