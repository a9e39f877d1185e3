"""The input of every analysis, whether it came from study directories or from tables."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any, Literal

import pandas as pd

from analysis.sources.frames import MEASURE_DTYPES, coerce_columns
from analysis.sources.store.snapshot import StudySnapshot
from analysis.sources.tables.parser import ParsedTable
from protocols.analysis_plan import Hypothesis, ObserverScreening, PlannedAnalysis
from protocols.design_outline import DesignOutline
from protocols.instruments import Instrument

OutcomeKind = Literal["post", "change"]
_measures_lock = threading.Lock()


@dataclass(frozen=True)
class AnalysisPlan:
    """The primary test, and its family of `contrasts` as pairs (a, b) of conditions. The field names are JSON keys."""

    contrasts: tuple[tuple[str, str], ...]
    instrument: str = "ssq"
    scale: str = "total"
    outcome: OutcomeKind = "post"
    test: Literal["t", "wilcoxon"] = "t"
    alpha: float = 0.05
    equivalence_bound: float | None = None
    from_protocol: bool = False
    observer_screening: ObserverScreening = "off"
    hypotheses: tuple[Hypothesis, ...] = ()
    """With every default filled in. If there are any, they replace `contrasts` as the primary analysis."""
    has_stated_hypotheses: bool = False
    """False if `hypotheses` are the default for the design."""


def build_plan(
    analysis: PlannedAnalysis,
    pairs: tuple[tuple[str, str], ...],
    outline: DesignOutline,
    hypotheses: tuple[Hypothesis, ...],
) -> AnalysisPlan:
    """Return the plan of `analysis` with the resolved `hypotheses`, and those of `pairs` that `outline` pairs."""
    contrasts = tuple(pair for pair in pairs if outline.is_paired(*pair))
    keys: dict[str, Any] = dict(analysis) | {"contrasts": contrasts, "hypotheses": hypotheses}
    if outline.session_instruments:
        keys |= {"instrument": outline.rating_instrument, "scale": "total", "outcome": "post"}
    return AnalysisPlan(**keys, from_protocol=True, has_stated_hypotheses=bool(analysis.hypotheses))


def build_default_plan(conditions: tuple[str, ...]) -> AnalysisPlan:
    """Return a table's plan: `original` against each other one of `conditions` if it is first, or else every pair."""
    if conditions and conditions[0].casefold() == "original":
        return AnalysisPlan(tuple((conditions[0], treatment) for treatment in conditions[1:]))
    return AnalysisPlan(tuple(combinations(conditions, 2)))


@dataclass(frozen=True, eq=False)
class Dataset:
    """The participants, sessions and answers to analyse, from either `studies` or a `parsed_table`."""

    title: str
    participants: pd.DataFrame
    """Everyone enrolled, with the columns of PARTICIPANT_DTYPES. An erased participant has no id."""
    sessions: pd.DataFrame
    """The attempts that are analysed, with the columns of SESSION_DTYPES. While blind, the condition is missing."""
    answers: pd.DataFrame
    """The answers that are analysed, with the columns of ANSWER_DTYPES."""
    instruments: Mapping[str, Instrument]
    conditions: tuple[str, ...]
    plan: AnalysisPlan
    outline: DesignOutline
    factors: pd.DataFrame
    """[session, factor], the level of each factor of `outline` as text."""
    covariates: pd.DataFrame
    """[session, name], the numbers other than enrolment scores and measures that a model can adjust for."""
    simulated: bool = False
    blind: bool = False
    notes: tuple[str, ...] = ()
    studies: tuple[StudySnapshot, ...] = ()
    parsed_table: ParsedTable | None = None
    condition_labels: Mapping[str, str] = field(default_factory=dict)
    """The text for figures and sentences, by condition name. See `get_label`."""
    group_labels: Mapping[str, str] = field(default_factory=dict)
    default_covariates: tuple[str, ...] = ()
    """The covariates that a table's columns declare, which every ANOVA without a plan includes."""

    @property
    def groups(self) -> tuple[str, ...]:
        """The levels of `participants["group"]`. Empty if the design has no groups."""
        return self.outline.groups

    @property
    def condition_factors(self) -> Mapping[str, Mapping[str, str]]:
        """The level of each factor, by condition name and then by factor name."""
        return self.outline.condition_factors

    @cached_property
    def participant_codes(self) -> list[str]:
        """Each participant who has an analysed session, once. `isin` is slow with a long column of repeated text."""
        return list(self.sessions["participant"].unique())

    @cached_property
    def measures(self) -> pd.DataFrame:
        """Derived and imported measures, with the columns of MEASURE_DTYPES. `period` and `time_s` may be missing."""
        if not self.studies:
            return coerce_columns(pd.DataFrame(), MEASURE_DTYPES)
        with _measures_lock:  # a second thread waits for the first one's result, and does not read the frame logs too
            rows = pd.concat([study.participant_measures for study in self.studies], ignore_index=True)
        analysed = self.sessions[["participant", "period"]]
        is_analysed = pd.MultiIndex.from_frame(rows[list(analysed)]).isin(pd.MultiIndex.from_frame(analysed))
        return rows[is_analysed | (rows["period"].isna() & rows["participant"].isin(self.participant_codes))]

    def get_label(self, condition: str) -> str:
        """Return the label of `condition`, or its name if it has none."""
        return self.condition_labels.get(condition, condition)

    def get_level_label(self, factor: str, level: str) -> str:
        """Return the text for `level` of `factor`: a condition's or a group's label, or else the level."""
        return {"condition": self.condition_labels, "group": self.group_labels}.get(factor, {}).get(level, level)

    @property
    def has_own_scores(self) -> bool:
        """True if `answers` holds a table's own score for each scale, in place of an answer to each item."""
        return self.parsed_table is not None and self.parsed_table.has_own_scores
