"""A read-only snapshot of one study. Frame logs, tracks and stills are read on demand."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.sources.frames import ANSWER_DTYPES, PARTICIPANT_DTYPES, SESSION_DTYPES, add_id_prefix, coerce_columns
from analysis.sources.store.enrolment_scores import add_enrolment_scores, get_enrolment_instruments
from analysis.sources.store.participant_measures import read_participant_measures
from analysis.sources.store.views import RESTORE_BACKUP_FIX, ViewReader, open_views
from protocols import framelog
from protocols.common.errors import SealegsError
from protocols.instruments import Instrument
from protocols.measures import StimulusMeasures
from protocols.playback_health import PlaybackHealth
from protocols.reporting import Reporting
from protocols.storage.frozen_plan import FrozenPlan
from protocols.storage.study_directory import StudyDirectory


@dataclass(frozen=True)
class Amendment:
    """The `changes` that one amendment made to the frozen plan, and its `reason`."""

    reason: str
    changes: list[str]
    after_unblinding: bool


@dataclass(frozen=True)
class ExposureSnapshot:
    """The display and the playback health that were recorded for one exposure."""

    display_metadata: dict[str, Any]
    health: PlaybackHealth | None


@dataclass(frozen=True, eq=False)
class StudySnapshot:
    """The plans, participants, attempts and answers of the study in `database`."""

    database: Path
    id_prefix: str
    """Precedes its participant and session ids when it is pooled with other studies."""
    plans: tuple[FrozenPlan, ...]
    """The first frozen plan, then one for each amendment."""
    instruments: dict[str, Instrument]
    """Includes instruments that an amendment removed."""
    amendments: tuple[Amendment, ...]
    simulated: bool
    pilot: bool
    blind: bool
    unblinded_at: float | None
    participants: pd.DataFrame
    attempts: pd.DataFrame
    """Every session that began. The column `counts` marks those that are analysed."""
    answers: pd.DataFrame
    measures: dict[tuple[str, str], StimulusMeasures]
    """Keyed by (clip, condition)."""
    adverse_events: pd.DataFrame

    @property
    def current_plan(self) -> FrozenPlan:
        """The frozen plan after the last amendment."""
        return self.plans[-1]

    @property
    def reporting(self) -> Reporting:
        """The `[reporting]` table of protocol.toml as it is now, or of the plan if that file cannot be read."""
        root = self.database.parent.parent if self.pilot else self.database.parent
        with suppress(SealegsError):
            return StudyDirectory(root).load_protocol().reporting
        return self.current_plan.protocol.reporting

    @cached_property
    def exposures(self) -> dict[str, ExposureSnapshot]:
        """Each recorded exposure, keyed by session id."""
        with open_views(self.database) as views:
            rows = views.query("SELECT session, rig, health FROM v_exposures").to_numpy(na_value=None)
            return {self.id_prefix + session: _parse_exposure(*documents) for session, *documents in rows}

    @cached_property
    def log(self) -> pd.DataFrame:
        """The rows of `v_log`, oldest first."""
        with open_views(self.database) as views:
            return add_id_prefix(views.query("SELECT * FROM v_log ORDER BY logged_at"), self.id_prefix)

    @cached_property
    def screening(self) -> pd.DataFrame:
        """The rows of `v_screening`."""
        with open_views(self.database) as views:
            return add_id_prefix(views.query("SELECT * FROM v_screening"), self.id_prefix)

    @cached_property
    def steps(self) -> pd.DataFrame:
        """The rows of `v_steps`, oldest first."""
        with open_views(self.database) as views:
            return add_id_prefix(views.query("SELECT * FROM v_steps ORDER BY started_at"), self.id_prefix)

    @cached_property
    def probes(self) -> pd.DataFrame:
        """The rows of `v_probes`, in the order shown in each session."""
        with open_views(self.database) as views:
            return add_id_prefix(views.query("SELECT * FROM v_probes ORDER BY session, sequence"), self.id_prefix)

    @cached_property
    def imported_measure_names(self) -> list[str]:
        """The name of each imported measure."""
        with open_views(self.database) as views:
            return list(views.query("SELECT DISTINCT measure FROM v_measures ORDER BY measure")["measure"])

    @cached_property
    def participant_measures(self) -> pd.DataFrame:
        """The derived and imported measures, with the columns of MEASURE_DTYPES. It reads every frame log."""
        return add_id_prefix(read_participant_measures(self.database, self.measures), self.id_prefix)

    @cached_property
    def logged_effect_strengths(self) -> dict[str, dict[str, np.ndarray]]:
        """Each exposure's mean `effect_strengths`, by stimulus key and session id. It is empty while blind."""
        effects_by_key = {measures.key: measures.view_effects for measures in self.measures.values()}
        with open_views(self.database) as views:
            sql = "SELECT session, json_extract(source, '$.key') FROM v_exposures"
            keys = {self.id_prefix + session: key for session, key in views.query(sql).to_numpy(na_value=None)}
        strengths: dict[str, dict[str, np.ndarray]] = {}
        for session, key in keys.items():
            if effects := effects_by_key.get(key):
                with suppress(SealegsError):  # a damaged frame log is left out, and must not block the report
                    rows = self.read_frame_log(session)
                    rows = rows[~framelog.has_flag(rows, framelog.Flag.PAUSED)]
                    if any(effect.kind == "vignette" for effect in effects):  # release 0.4.0 did not log it
                        rows = rows[np.isfinite(framelog.get_aperture_degrees(rows))]
                    if len(rows):
                        strengths.setdefault(key, {})[session] = rows["effect_strengths"].mean(0, np.float64)
        return strengths

    def read_head_track(self, session: str) -> np.ndarray:
        """Return the head track of `session` as [n, 5], at about 10 Hz: clip seconds, then a quaternion (xyzw)."""
        with open_views(self.database) as views:
            sql = "SELECT track FROM v_tracks WHERE session = ? ORDER BY sequence"
            chunks = views.query_values(sql, session.removeprefix(self.id_prefix))
            return np.frombuffer(b"".join(chunks), "<f4").reshape(-1, 5)

    def read_frame_log(self, session: str) -> np.ndarray:
        """Return the frame log of `session`, which is empty while the study is blind."""
        with open_views(self.database) as views:
            sql = "SELECT frames FROM v_frame_chunks WHERE session = ? ORDER BY sequence"
            return framelog.unpack(views.query_values(sql, session.removeprefix(self.id_prefix)))

    def read_still(self, clip: str, clip_seconds: float) -> bytes | None:
        """Return the stored equirectangular JPEG of `clip` that is nearest to `clip_seconds`, if there is one."""
        with open_views(self.database) as views:
            sql = "SELECT jpeg FROM v_stills WHERE clip = ? ORDER BY abs(clip_seconds - ?) LIMIT 1"
            return next(iter(views.query(sql, clip, clip_seconds)["jpeg"]), None)


def read_study(root: Path, id_prefix: str = "") -> StudySnapshot:
    """Read the study directory `root` in one transaction, with `id_prefix` before its participant and session ids."""
    directory = StudyDirectory(root)
    if not directory.database_file.is_file():
        raise SealegsError(
            f"{root} holds no study.db.", "Give a study directory in which a session has been run, or a table."
        )
    with open_views(directory.database_file) as views:
        return _read_snapshot(views, directory, id_prefix)


def _read_snapshot(views: ViewReader, directory: StudyDirectory, id_prefix: str) -> StudySnapshot:
    (study_row,) = views.query("SELECT * FROM v_study").to_dict("records")
    plan_rows = views.query("SELECT * FROM v_plans ORDER BY version").to_dict("records")
    plans = [FrozenPlan.model_validate_json(row["frozen"]) for row in plan_rows] or [load_unfrozen_plan(directory)]
    unblinded_at = study_row["unblinded_at"] or float("inf")
    answer_columns = ", ".join([*ANSWER_DTYPES, "answered_at", "entered", "text_value", "response_seconds"])
    answers = views.query(f"SELECT {answer_columns} FROM v_answers WHERE counts")
    instruments = {name: instrument for plan in plans for name, instrument in plan.instruments.items()}
    if unknown := set(answers["instrument"][answers["phase"] != "intake"]) - set(instruments):
        raise SealegsError(
            f"{directory.database_file} holds answers to {unknown.pop()!r}, which its protocol never asked.",
            RESTORE_BACKUP_FIX,
        )
    stimuli = views.query("SELECT clip, condition, measures FROM v_stimuli").to_numpy()
    participants = views.query("SELECT * FROM v_participants ORDER BY participant")
    participants = add_enrolment_scores(participants, answers, get_enrolment_instruments(plans))
    attempts = views.query("SELECT * FROM v_sessions ORDER BY participant, period, attempt")
    return StudySnapshot(
        database=directory.database_file,
        id_prefix=id_prefix,
        plans=tuple(plans),
        instruments=instruments,
        amendments=tuple(
            Amendment(row["reason"], json.loads(row["changes"]), row["recorded_at"] > unblinded_at)
            for row in plan_rows[1:]
        ),
        simulated=bool(study_row["simulated"]),
        pilot=bool(study_row["pilot"]),
        blind=bool(study_row["blind"]),
        unblinded_at=study_row["unblinded_at"],
        participants=add_id_prefix(coerce_columns(participants, PARTICIPANT_DTYPES), id_prefix),
        attempts=add_id_prefix(coerce_columns(attempts, SESSION_DTYPES), id_prefix),
        answers=add_id_prefix(coerce_columns(answers, ANSWER_DTYPES), id_prefix),
        measures={(clip, condition): StimulusMeasures.model_validate_json(text) for clip, condition, text in stimuli},
        adverse_events=add_id_prefix(views.query("SELECT * FROM v_adverse_events"), id_prefix),
    )


def load_unfrozen_plan(directory: StudyDirectory) -> FrozenPlan:
    """Build a plan from protocol.toml, for a study that has not frozen one yet."""
    protocol = directory.load_protocol()
    return FrozenPlan(protocol=protocol, instruments=directory.load_instruments(protocol))


@lru_cache(maxsize=16)  # a study of trials repeats one document thousands of times
def _parse_display_metadata(display_json: str) -> dict[str, Any]:
    return dict(json.loads(display_json))


def _parse_exposure(display_json: str, health_json: str | None) -> ExposureSnapshot:
    return ExposureSnapshot(
        _parse_display_metadata(display_json),
        PlaybackHealth.model_validate_json(health_json) if health_json else None,
    )
