"""The item types, follow-ups and translations in the console."""

from protocols.storage.instrument_files import EXAMPLE_INSTRUMENT
from study.workflow.steps import Step, get_next_step
from tests.study.console.app_test_pages import get_page_text, open_page
from tests.study.fake_playback import query_rows
from tests.study.workflow.test_questionnaires import FOLLOW_UPS, OWN_ANSWERS, opened, set_questionnaires  # noqa: F401


def find_widget(widgets, label):
    return next(widget for widget in widgets if widget.label.replace("\\", "").startswith(label))


def test_desk_form_takes_each_type_and_keeps_a_draft(opened):  # noqa: F811
    study, builder = opened
    set_questionnaires(study, final=["experience"])
    builder.enrol_participant("P01")
    builder.run_steps("P01", until=Step.FINAL)
    app = open_page(study.directory.root, "session", "P01")
    assert find_widget(app.select_slider, "How strongly").value == "No answer"
    find_widget(app.select_slider, "How strongly").set_value(35)
    find_widget(app.number_input, "How many minutes").set_value(2.5)
    find_widget(app.text_area, "Is there anything").set_value("*Fine*")
    for label, value in (("I enjoyed", 6), ("I was bored", 3), ("Did you notice", 1)):
        find_widget(app.radio, label).set_value(value)
    app.run()
    reloaded = open_page(study.directory.root, "session", "P01")
    assert not find_widget(reloaded.button, "Save the answers").click().run().exception
    rows = query_rows(study, "SELECT item, ifnull(value, text_value) FROM v_answers WHERE phase = 'final'")
    assert dict(rows) == OWN_ANSWERS | {"comments": "*Fine*"}


def test_follow_up_shows_its_due_time_and_offers_a_skip_and_a_discharge(opened):  # noqa: F811
    study, builder = opened
    set_questionnaires(study, follow_up=FOLLOW_UPS)
    study.clock.time = 4_000_000_000  # the console's real clock is earlier, so the follow-up is not due
    builder.enrol_participant("P01")
    first = builder.run_steps("P01", until=Step.FOLLOW_UP)
    app = open_page(study.directory.root, "session", "P01")
    assert "Time left, until" in get_page_text(app) and find_widget(app.button, "Discharge")
    assert "Save the answers" not in get_page_text(app)
    find_widget(app.text_input, "Why not").set_value("Asleep.")
    find_widget(app.button, "Leave it unanswered").click().run()
    assert get_next_step(study, "P01").due_at == first.due_at + 900


def test_set_up_saves_the_keys_an_instrument_and_a_translation(opened):  # noqa: F811
    study, _ = opened
    app = open_page(study.directory.root, "setup")
    find_widget(app.text_area, "Its definition").set_value(EXAMPLE_INSTRUMENT.replace('"experience"', '"own"'))
    find_widget(app.button, "Save the questionnaire").click().run()
    find_widget(app.multiselect, "Asked once, at the end").set_value(["own"])
    find_widget(app.text_input, "Languages").set_value("en, DE")
    find_widget(app.toggle, "Change the headset's wording").set_value(True)
    find_widget(app.multiselect, "Follow-ups").set_value(["fms"]).run()
    find_widget(app.text_input, "Slider hint").set_value("Drag.")
    find_widget(app.text_area, "The videos to choose").set_value("Game 1\nGame 2\n")
    find_widget(app.text_input, "FMS: minutes").set_value("5, 7.5")
    find_widget(app.button, "Save the settings").click().run()
    questionnaires, wording = (protocol := study.directory.load_protocol()).questionnaires, protocol.wording
    assert (wording.slider_hint, wording.video_names) == ("Drag.", ("Game 1", "Game 2"))
    assert (questionnaires.final, questionnaires.languages) == (("own",), ("en", "de"))
    assert [(entry.instrument, entry.after_minutes) for entry in questionnaires.follow_up] == [("fms", (5, 7.5))]

    app = open_page(study.directory.root, "setup")
    assert "Nobody can be enrolled" in get_page_text(app)
    assert not find_widget(app.button, "Save the questionnaire").click().run().exception
    assert (study.directory.instruments_directory / "wording.de.toml").is_file()
