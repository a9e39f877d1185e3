"""Questionnaire scoring. Answers are keyed by item id, and are numbers or arrays of numbers."""

from collections.abc import Mapping
from typing import Any

lazy import numpy as np
lazy from numpy.typing import NDArray

from protocols.common.errors import SealegsError
from protocols.instruments import Instrument, Item

Answers = Mapping[str, Any]
"""A dict, or anything with its `get`, such as a DataFrame. An absent item, None and NaN all mean unanswered."""
type Column = NDArray[np.float64]


def compute_raw_sums(instrument: Instrument, answers: Answers) -> dict[str, Column]:
    """Return each scale of `instrument` for `answers` before weighting, or NaN where an item is unanswered.

    A sum of options is an exact whole number unless some did not apply. Rank these,
    since weighted scores split true ties.
    """
    columns = _validate_columns(instrument, answers)
    points = {item.id: _score_item(instrument, item, columns[item.id]) for item in instrument.items if item.is_scorable}
    sums: dict[str, Column] = {}
    for scale in instrument.scales:
        item_sums = [_compute_prorated_sum([points[item] for item in scale.items])] if scale.items else []
        scale_sums = [multiple * sums[name] for name, multiple in scale.scales.items()]
        sums[scale.name] = np.sum(item_sums + scale_sums, axis=0) / scale.raw_divisor
    return sums


def compute_scores(instrument: Instrument, answers: Answers) -> dict[str, Column]:
    """Return each scale of `instrument` for `answers`, weighted, or NaN where an item is unanswered."""
    sums = compute_raw_sums(instrument, answers)
    return {scale.name: sums[scale.name] * scale.weight / scale.divisor for scale in instrument.scales}


def score_questionnaire(instrument: Instrument, answers: Answers) -> dict[str, float | None]:
    """Return each scale of `instrument` for one set of `answers`, or None where an item is unanswered."""
    return {
        name: None if np.isnan(score) else float(score) for name, score in compute_scores(instrument, answers).items()
    }


def _validate_columns(instrument: Instrument, answers: Answers) -> dict[str, Column]:
    items = [item for item in instrument.items if item.is_scorable]
    arrays = np.broadcast_arrays(*(np.asarray(answers.get(item.id), dtype=float) for item in items))
    for item, column in zip(items, arrays, strict=True):
        response_format = instrument.get_response_format(item)
        invalid = column[~(response_format.contains(column) | np.isnan(column))]
        if invalid.size:
            raise SealegsError(
                f"{invalid[0]:g} is no answer to {item.id} in {instrument.name}.", f"Allowed: {response_format}."
            )
    return {item.id: column for item, column in zip(items, arrays, strict=True)}


def _score_item(instrument: Instrument, item: Item, answers: Column) -> tuple[Column, NDArray[np.bool_]]:
    """Return the points of `answers` to `item` after any reversal, and whether each answer is applicable."""
    response_format = instrument.get_response_format(item)
    applies = np.ones(answers.shape, dtype=bool)
    for option in response_format.options:
        if not option.applicable:
            applies &= answers != option.value
    return sum(response_format.bounds) - answers if item.reverse else answers, applies


def _compute_prorated_sum(scored_items: list[tuple[Column, NDArray[np.bool_]]]) -> Column:
    points, applies = map(np.stack, zip(*scored_items, strict=True))
    count = applies.sum(axis=0)
    return np.where(applies, points, 0).sum(axis=0) * len(points) / np.where(count > 0, count, np.nan)
