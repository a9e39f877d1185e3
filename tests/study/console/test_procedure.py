"""Trials, steps and the probe in the console."""

from protocols.storage.study_directory import StudyDirectory
from protocols.storage.templates import create_study
from study.store import session_state
from study.store.crash_recovery import lock_study
from study.store.records import get_participant
from study.workflow.steps import Step, get_next_step
from tests.study.console.app_test_pages import get_page_text, open_page
from tests.study.fake_playback import list_deviations, open_empty_study, query_rows


def find_widget(widgets, label):
    (widget,) = (widget for widget in widgets if widget.label == label)
    return widget


def test_trials_steps_and_probe_are_set_up_in_the_form(tmp_path):
    directory = StudyDirectory(tmp_path)
    create_study(directory, "quick", changes={"clips.1": {"name": "practice"}})
    app = open_page(tmp_path, "setup")
    for label in ("Use trials", "Add a resting baseline"):
        find_widget(app.button, label).click().run()
    find_widget(app.selectbox, "Rating method").select("DCR: compare with a reference")
    find_widget(app.multiselect, "Training clips").select("practice")
    find_widget(app.selectbox, "When").select("After the last clip")
    find_widget(app.number_input, "Baseline's seconds").set_value(90)
    find_widget(app.button, "Add the probe").click().run()
    protocol = directory.load_protocol()
    assert (protocol.trials.method, protocol.trials.training_clips) == ("dcr", ("practice",))
    assert protocol.analysis.instrument == "dcr" and protocol.probe is not None
    assert [(step.type, step.when, step.seconds) for step in protocol.steps] == [("baseline", "last_session", 90)]
    assert "**6 trials** in one session" in get_page_text(app)
    for label in ("Remove step 1", "Use one clip for each session"):
        find_widget(app.button, label).click().run()
    protocol = directory.load_protocol()
    assert (protocol.trials, protocol.steps, protocol.analysis.instrument) == (None, (), "ssq")


def test_operator_confirms_or_skips_tasks_and_follows_the_trials(tmp_path):
    steps = [{"type": "operator_task", "text": text} for text in ("Attach **the** electrodes.", "Give them gum.")]
    with open_empty_study(tmp_path, steps=steps, trials={"method": "acr"}) as (study, builder):
        builder.enrol_participant("P01")
        builder.run_steps("P01", until=Step.TASK)
        app = open_page(tmp_path, "session", "P01")
        assert app.text[0].value == "Attach **the** electrodes."
        find_widget(app.button, "It is done").click().run()
        find_widget(app.text_input, "Why it is not done").set_value("They declined.")
        find_widget(app.button, "Go on without it").click().run()
        assert query_rows(study, "SELECT position, skipped FROM v_steps") == [(0, 0), (1, 1)]
        assert list_deviations(study) == ["task_skipped"] and "Ready for trial 1 of 3" in get_page_text(app)
        with lock_study(study):
            state = session_state.SessionState("P01", get_next_step(study, "P01").session.code, "break", trial=2)
            session_state.publish_session_state(study, get_participant(study, "P01"), state)
            app = open_page(tmp_path, "session", "P01")
            assert find_widget(app.metric, "Trial").value == "2 of 3"
            find_widget(app.button, "Stop the trials").click().run()
            assert session_state.pop_commands(study) == [("stop", "sickness")]
        session_code = get_next_step(study, "P01").session.code
        assert f"<td>1</td><td>{session_code}</td>" in get_page_text(open_page(tmp_path, "records"))
