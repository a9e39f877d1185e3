"""Renders one page of the console in this process, through Streamlit's AppTest."""

from streamlit.testing.v1 import AppTest

from study.console.pages.setup import SETTINGS_EXPANDER_KEY


def render_page(root, page_name, participant_code):
    """The script of an AppTest, which runs without this module's globals."""
    from collections import defaultdict

    from protocols.storage.study_directory import StudyDirectory
    from study.console.navigation import PAGES
    from study.console.state import ConsoleState

    console = ConsoleState(StudyDirectory(root), participant_code=participant_code)
    console.pages = defaultdict(lambda: "https://localhost")
    with console.open_study() as study:
        PAGES[page_name][2](console, study)


def open_page(root, page_name, participant_code=None):
    app = AppTest.from_function(render_page, args=(root, page_name, participant_code), default_timeout=120)
    app.session_state[SETTINGS_EXPANDER_KEY] = True
    assert not app.run().exception
    return app


def get_page_text(app):
    return "\n".join(str(element.proto) for element in app.main if getattr(element, "proto", None))
