import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from analysis.exports.export import export_study
from analysis.sources.loader import load_dataset
from analysis.sources.store.head_measures import derive_head_measures
from analysis.sources.tables.measure_table import parse_measure_table
from protocols.common.errors import SealegsError
from protocols.framelog import Flag
from protocols.viewport_flow import VIEWPORT_MAP_SHAPE, pack_flow_maps
from study.cli.main import app
from study.store.sql import execute_sql
from study.store.study_handle import open_study
from study.workflow.erasure import erase_participant
from study.workflow.measure_import import import_measures, remove_measure
from testkit import study_builder
from testkit.study_builder import build_study, make_frame_rows

HEADER = "participant,period,measure,value,time_s\n"
NO_MAPS = np.empty(0)


def make_turning_rows(seconds, deg_per_s):
    rows = make_frame_rows(seconds)
    half_angles = -np.radians(deg_per_s * rows["clip_time_s"]) / 2  # to the right
    rows["orientation"] = np.column_stack([0 * half_angles, np.sin(half_angles), 0 * half_angles, np.cos(half_angles)])
    return rows


def derive_values(rows, flow_maps=NO_MAPS):
    return {series.name: series.values for series in derive_head_measures(rows, [len(rows)], flow_maps)}


def test_head_speed_and_sway_match_a_known_movement():
    rows = make_turning_rows(4, 20)
    rows["orientation"][100:] *= -1  # the same rotations
    angles = np.pi * rows["clip_time_s"]
    rows["position_m"] = np.column_stack([0.03 * np.cos(angles), angles, 1 + 0.03 * np.sin(angles)])
    values = derive_values(rows)
    assert values["head_speed"] == pytest.approx([20] * 4, rel=1e-4)
    assert values["head_sway"] == pytest.approx([3], rel=1e-4)
    assert "viewport_flow" not in values


def test_recentring_and_lost_tracking_are_not_movement():
    rows = make_turning_rows(3, 0)
    rows["orientation"][95:], rows["position_m"][95:] = (0, 1, 0, 0), 0.5
    rows["flags"][95] |= int(Flag.RECENTRED)
    rows["flags"][200:220], rows["orientation"][200:], rows["position_m"][200:220] = 0, (1, 0, 0, 0), 9
    values = derive_values(rows)
    assert list(values["head_speed"]) == [0, 0, 0] and list(values["head_sway"]) == [0]


def test_viewport_flow_follows_the_head_and_the_second():
    maps = np.tile(np.linspace(-180, 157.5, 16), (2, 9, 1)) * np.array([1, 2])[:, None, None]  # yaw, then twice it
    assert derive_values(make_turning_rows(2, 40), maps)["viewport_flow"] == pytest.approx([18, 116], rel=1e-4)


def test_exposures_derived_together_equal_those_derived_alone():
    generator = np.random.default_rng(0)
    maps = generator.uniform(0, 50, (3, *VIEWPORT_MAP_SHAPE))
    logs = [make_frame_rows(seconds, generator.random()) for seconds in (3, 0, 0.05, 2.5, 1)]
    for index, rows in enumerate(logs):
        rows["position_m"] = generator.normal(index, 0.02, (len(rows), 3))
        rows["display_time_s"] += 10 * index
    logs[3]["flags"][[0, 100]] |= int(Flag.RECENTRED)
    together = list(derive_head_measures(np.concatenate(logs), [len(rows) for rows in logs], maps))
    assert [set(series.exposure_indices) for series in together] == [{0, 3, 4}] * 3
    for series in together:
        for index in (0, 3, 4):
            assert list(series.values[series.exposure_indices == index]) == list(
                derive_values(logs[index], maps)[series.name]
            )


@pytest.fixture(scope="module")
def measured_study(tmp_path_factory):
    """Two blind participants with gaze, probes, flow maps, and demographics named like exported columns."""

    def make_rows_with_gaze(*arguments):
        rows = make_frame_rows(*arguments)
        rows["gaze_degrees"][1:] = (12.5, -3)
        return rows

    names = ("category", "group", "group_answer", "simulated", "participant_id")
    changes = {
        "questionnaires.enrolment": ["mssq-short"],
        "demographics": [{"name": name, "text": f"Your {name}"} for name in names],
    }
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(study_builder, "make_frame_rows", make_rows_with_gaze)
        monkeypatch.setitem(study_builder.DISPLAY_METADATA, "gaze", True)
        directory = build_study(tmp_path_factory.mktemp("measures") / "study", 2, blind=True, changes=changes)
    with open_study(directory) as study:
        for condition, flow in zip(study.protocol.condition_names, (10, 20, 30), strict=False):
            maps = pack_flow_maps(np.full((2, *VIEWPORT_MAP_SHAPE), flow))
            statement = "UPDATE stimuli SET measures = json_set(measures, '$.key', ?1, '$.viewport_flow', ?2)"
            execute_sql(study, f"{statement} WHERE condition = ?1", (condition, maps))
        key = "(SELECT condition FROM sessions WHERE id = session_id)"
        execute_sql(study, f"UPDATE exposures SET source = json_set(source, '$.key', {key})")
        execute_sql(study, "INSERT INTO probe_responses VALUES (1, 0, 0.5, 0.5, 0.3), (1, 1, 1.5, 1.5, NULL)")
    return directory


@pytest.fixture
def study_copy(measured_study, tmp_path):
    return shutil.copytree(measured_study, tmp_path / "study")


def unblind(directory):
    with open_study(directory) as study:
        execute_sql(study, "UPDATE study SET unblinded_at = 1")
    return directory


def import_text(directory, text, **options):
    with open_study(directory) as study:
        return import_measures(study, text.encode(), **options)


def get_imported_rows(directory):
    measures = load_dataset([directory]).measures
    return measures[measures["measure"] == "hr"][["participant", "period", "value"]].to_numpy(na_value=None).tolist()


def test_frame_log_measures_appear_only_after_unblinding(study_copy):
    blind = load_dataset([study_copy]).measures
    assert blind.groupby("measure")["value"].mean().to_dict() == {"probe_reaction_time": 0.3, "probe_missed": 0.5}
    dataset = load_dataset([unblind(study_copy)])
    flows = dataset.measures.query("measure == 'viewport_flow'").merge(dataset.sessions, on=["participant", "period"])
    expected = dict(zip(dataset.conditions, (10, 20, 30), strict=False))
    assert flows.groupby("condition")["value"].mean().to_dict() == pytest.approx(expected)


def test_damaged_frame_log_omits_only_its_own_measures(study_copy):
    expected = load_dataset([unblind(study_copy)]).measures.query("participant != 'P002' or period != 1")
    with open_study(study_copy) as study:
        session_id = "SELECT max(id) FROM sessions WHERE period = 1"
        execute_sql(study, f"UPDATE frame_chunks SET frames = substr(frames, 1, 80) WHERE session_id = ({session_id})")
    pd.testing.assert_frame_equal(load_dataset([study_copy]).measures, expected.reset_index(drop=True))


def test_exports_hold_enrolment_scores_gaze_and_unambiguous_columns(study_copy, tmp_path):
    export_study(unblind(study_copy), tmp_path / "csv", "csv", include_private=True)
    tables = {path.stem: pd.read_csv(path) for path in (tmp_path / "csv").glob("*.csv")}
    expected_totals = tables["other_answers"].query("phase == 'intake'").groupby("participant")["value"].sum()
    assert list(tables["participants"]["mssq-short.total"]) == list(expected_totals) and expected_totals.sum() > 0
    meanings = tables["codebook"].set_index(["within", "name"])["meaning"].to_dict()
    assert meanings["log.csv", "category"] == "event, deviation or note."
    assert {name: meanings["participants.csv", name] for name in list(tables["participants"])[5:10]} == {
        "category": "Your category",
        "group_answer_answer": "Your group",
        "group_answer": "Your group_answer",
        "simulated_answer": "Your simulated",
        "participant_id_answer": "Your participant_id",
    }
    assert all((f"{name}.csv", column) in meanings for name in set(tables) - {"codebook"} for column in tables[name])
    gaze = tables["gaze"].query("participant == 'P002' and period == 2")
    assert len(gaze) == 180 and gaze["gaze_yaw"].isna().sum() == 1 and gaze["gaze_pitch"].mean() == -3

    export_study(study_copy, tmp_path / "bids", "bids")
    subjects = pd.read_csv(tmp_path / "bids" / "participants.tsv", sep="\t")
    assert list(subjects["mssq-short.total"]) == list(expected_totals)
    prefix = tmp_path / "bids/sub-001/ses-01/motion/sub-001_ses-01_task-watch_tracksys-headset"
    names = pd.read_csv(f"{prefix}_channels.tsv", sep="\t")["name"]
    assert pd.read_csv(f"{prefix}_motion.tsv", sep="\t", names=names)["gaze_yaw"].mean() == 12.5


def test_reimport_replaces_only_the_same_series(study_copy, tmp_path):
    (path := tmp_path / "hr.csv").write_text(HEADER + "p1,1,HR,60,0\nP001,1,HR,62,1\nP002,,HR,70,\n")
    for replaced_count in (0, 3):
        output = CliRunner().invoke(app, ["import-measures", str(study_copy), str(path), "--json"]).stdout
        assert json.loads(output) == {
            "measures": ["hr"], "participants": 2, "values": 3, "replaced": replaced_count, "skipped_ids": []
        }  # fmt: skip
    assert import_text(study_copy, HEADER + "P001,1,hr,65,5\nX,1,hr,1,\n", skip_unknown=True).skipped_ids == ["X"]
    assert sorted(get_imported_rows(study_copy)) == [["P001", 1, 65], ["P002", None, 70]]
    with open_study(study_copy) as study:
        assert remove_measure(study, "hr") == "Removed 2 values of hr."
    assert get_imported_rows(study_copy) == []


def test_erasure_removes_imported_values_from_every_copy(study_copy):
    import_text(study_copy, HEADER + "P001,1,hr,61.234567,\nP002,1,hr,70,\n")
    value_bytes = np.array(61.234567, ">f8").tobytes()
    assert any(value_bytes in path.read_bytes() for path in study_copy.glob("backups/*.db"))
    with open_study(study_copy) as study:
        erase_participant(study, "P001")
    assert not any(value_bytes in path.read_bytes() for path in study_copy.rglob("*.db*"))
    assert get_imported_rows(study_copy) == [["P002", 1, 70]]


@pytest.mark.parametrize(
    ("rows", "expected_problem"),
    [
        ("P009,1,hr,60,", 'no participant "P009"'),
        ("P001,9,hr,60,", "has not begun period 9"),
        ("P001,1.5,hr,60,", "period in row 3 is 1.5"),
        ("P002,1,hr,60,", "two values of hr"),
        ("P001,1,head speed,60,", "already has a measure called head_speed"),
        ("P001,1,hr,1e999,", "not a usable number"),
        ("P001,1,hr,60,00:01:00", "not a usable number"),
        ('P001,1,hr,"1,250",', "may be 1.250 or 1250"),
        ("P001,1,hr,60,5,0", "more cells"),
        (",1,hr,60,", "has no participant"),
    ],
)
def test_invalid_row_imports_nothing(measured_study, rows, expected_problem):
    with pytest.raises(SealegsError, match=expected_problem):
        import_text(measured_study, f"{HEADER}P002,1,hr,70,\n{rows}\n")
    with open_study(measured_study) as study:
        assert not list(execute_sql(study, "SELECT * FROM v_measures"))


def create_workbook(table):
    buffer = io.BytesIO()
    table.to_excel(buffer, index=False, startrow=2)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "sep=;\r\nSubject ID;Period;Measure;Value;Time (s)\r\nP1;2;Heart rate;61,5;0\r\nP1;2;x;NA;1\r\n".encode(
            "utf-16"
        ),
        b"\xef\xbb\xbftime_s\tvalue\tnote\tmeasure\tperiod\tparticipant\n0\t6.15E1\tok\theart_rate\t2.0\tP1\n\n",
        create_workbook(pd.DataFrame({"ID": ["P1"], "period": 2, "time": 0, "Heart Rate": 61.5, "EDA": None})),
    ],
    ids=["european", "reordered", "wide workbook"],
)
def test_measure_table_is_read_as_saved(content):
    (row,) = parse_measure_table(content)
    assert (row.participant, row.period, row.measure, row.value, row.time_s) == ("P1", 2, "heart_rate", 61.5, 0)
