"""The dashboard in a browser, for what only a browser does. `test_dashboard_pages.py` covers the rest in-process."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy.spatial.transform import Rotation

from analysis.dashboard import replay
from analysis.dashboard.launch import ENTRY_SCRIPT, DashboardConfig
from study.store.study_handle import open_study
from study.workflow.erasure import erase_participant
from testkit.dashboard_driver import MARKUP
from testkit.page_waits import iter_dashboard_tabs, open_page, wait_for_figures

MOUNT_PLAYER_JS = """async ([script, data]) => {
    const module = await import(URL.createObjectURL(new Blob([script], {type: "text/javascript"})));
    module.default({data, parentElement: document.body});
}"""
READ_VIEW_JS = """async seconds => {
    const [slider, canvas] = ["input", "canvas"].map(tag => document.querySelector(tag));
    slider.value = seconds;
    await slider.oninput();
    const readPixel = dx => canvas.getContext("2d").getImageData(canvas.width / 2 + dx, canvas.height / 2, 1, 1).data;
    return [[...readPixel(0)], [...readPixel(-20)]];
}"""


def download_file(page, button_name):
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name).first.click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def test_browser_renders_every_tab_and_follows_erasures_and_uploads(
    page, start_server, finished_study, table, tmp_path
):
    """One test, because starting the server and loading Streamlit in the browser take most of the time."""
    study_directory, errors = shutil.copytree(finished_study, tmp_path / "study"), []
    page.set_viewport_size({"width": 1024, "height": 768})
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(start_server(ENTRY_SCRIPT, DashboardConfig.from_sources([study_directory]).model_dump_json()))
    wait_for_figures(page)
    main = page.get_by_test_id("stMain")
    expect(main).to_contain_text("lower with umad than with original")
    file_name, content = download_file(page, "SVG")
    assert file_name == "primary-result.svg" and content.startswith(b"<svg")

    figure_counts = {}
    for title in iter_dashboard_tabs(page):
        figure_counts[title] = page.get_by_test_id("stVegaLiteChart").count()
        overflows = "elements => elements.some(element => element.scrollWidth > element.clientWidth + 1)"
        assert not page.locator(".stMain, .stVegaLiteChart, .sl-table").evaluate_all(overflows), title
        if title == "Replay":
            check_replay_advances(page)
            expect(main.get_by_role("combobox", name="Participant")).to_have_value("P001")
            with open_study(study_directory) as study:
                erase_participant(study, "P001")
            expect(main.get_by_role("combobox", name="Participant")).to_have_value("P002")
    assert page.get_by_test_id("stSidebarNavLink").count() == 7
    assert len(figure_counts) == 20 and sum(figure_counts.values()) == 14

    content = table.replace("umad", MARKUP).to_csv(index=False).encode()
    page.locator("input[type=file]").set_input_files({"name": "t.csv", "mimeType": "text/csv", "buffer": content})
    expect(main).to_contain_text("Close the upload")
    open_page(page, "What did we find?")
    expect(main.locator("svg.marks")).to_contain_text("<b id=x>")
    page.wait_for_url("**table=*")
    assert MARKUP in main.inner_text() and page.locator("#x").count() == 0
    assert errors == []


def check_replay_advances(page):
    expect(page.locator("output")).to_contain_text("0.0 of")
    read_view = "canvas => canvas.toDataURL()"
    view = page.get_by_label("The participant's view", exact=True)
    initial_image = view.evaluate(read_view)
    page.get_by_role("button", name="Play", exact=True).click()
    page.wait_for_function(
        "([canvas, image]) => canvas.toDataURL() != image", arg=[view.element_handle(), initial_image]
    )
    page.get_by_role("button", name="Pause", exact=True).click()


def test_replay_viewport_matches_head_orientation(page):
    rows, columns = np.mgrid[:128, :256]
    jpeg = io.BytesIO()
    Image.fromarray(np.dstack([columns, rows * 2, 0 * rows]).astype("uint8")).save(jpeg, "JPEG", quality=95)
    angles = [(0, 0), (90, 0), (-135, 30), (170, -45)]
    quaternions = Rotation.from_euler("YX", [(-yaw, pitch) for yaw, pitch in angles], degrees=True).as_quat()
    track = np.column_stack([range(5), [*quaternions, (0, 0, 0, 0)]])
    page.set_content(replay.PLAYER_HTML)
    data = replay.build_player_data([(0, jpeg.getvalue())], track)
    page.evaluate(MOUNT_PLAYER_JS, [replay.PLAYER_SCRIPT.read_text(encoding="utf-8"), data])
    for seconds, expected in [*enumerate(angles), (0.5, (45, 0)), (4, (0, 0))]:  # between samples, and untracked
        (red, green, *_), (left_red, *_) = page.evaluate(READ_VIEW_JS, seconds)
        assert (red / 256 * 360 - 180, 90 - green / 256 * 180) == pytest.approx(expected, abs=5)
        assert left_red < red
