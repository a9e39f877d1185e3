"""The labels, colours and shapes of a factor's levels, which are the same in every figure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from analysis.presentation.figures.style import (
    AXIS_MARGIN,
    FIGURE_WIDTH,
    NEUTRAL_COLOUR,
    TEXT_COLOUR,
    Chart,
    build_lookup_expression,
    estimate_text_width,
    wrap_text,
)
from analysis.sources.dataset import Dataset

# The conditions' first six are Okabe and Ito's colours for colour-blind readers.
_PALETTES = {
    "condition": ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8c6d31", "#7f3c8d"),
    "group": ("#332288", "#999933", "#882255", "#225555", "#ee99aa", "#663300"),
}
_GREYS = (TEXT_COLOUR, "#8a979e", NEUTRAL_COLOUR)
_SHAPES = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "triangle-left")
_LEGEND_SYMBOL_WIDTH = 34


@dataclass(frozen=True)
class Levels:
    """The levels of `factor` that a figure shows, in order. The other fields have one entry for each of `names`."""

    factor: str
    names: tuple[Any, ...]
    labels: tuple[str, ...]
    colours: tuple[str, ...]
    shapes: tuple[str, ...]

    @classmethod
    def from_names(cls, factor: str, names: Iterable[Any], labels: Mapping[Any, str] | None = None) -> Self:
        """Return the levels `names` of `factor`, with any `labels` by name. A repeated label gains the name."""
        names, palette = tuple(names), _PALETTES.get(factor, _GREYS)
        texts = [(labels or {}).get(name, str(name)) for name in names]
        return cls(
            factor,
            names,
            tuple(
                f"{text} ({name})" if texts.count(text) > 1 else text for name, text in zip(names, texts, strict=True)
            ),
            tuple(palette[index % len(palette)] for index in range(len(names))),
            tuple(_SHAPES[index % len(_SHAPES)] for index in range(len(names))),
        )

    @property
    def has_hues(self) -> bool:
        """True for conditions and groups. Other factors are grey."""
        return self.factor in _PALETTES

    @property
    def axis_title(self) -> str | None:
        """The title of an axis or a legend of these levels. Conditions need none."""
        return None if self.factor in ("condition", "") else format_factor_name(self.factor)

    @property
    def indices(self) -> dict[Any, int]:
        """The position of each level, by name."""
        return {name: index for index, name in enumerate(self.names)}

    def get_label(self, name: Any) -> str:
        """Return the label of the level called `name`."""
        return self.labels[self.names.index(name)]

    def select(self, names: Iterable[Any]) -> Levels:
        """Return only the levels among `names`, in this order and with their own colours."""
        selected = set(names.unique() if isinstance(names, pd.Series) else names)  # iterating a column is slow
        indices = [index for index, name in enumerate(self.names) if name in selected]
        fields = (self.names, self.labels, self.colours, self.shapes)
        return Levels(self.factor, *(tuple(values[index] for index in indices) for values in fields))

    def add_label_suffixes(self, suffixes: Sequence[str]) -> Self:
        """Return these levels with each of `suffixes` in parentheses after its label."""
        labels = tuple(f"{label} ({suffix})" for label, suffix in zip(self.labels, suffixes, strict=True))
        return replace(self, labels=labels)

    def encode_series(self, legend_width: int | None = FIGURE_WIDTH - AXIS_MARGIN) -> Chart:
        """Return the colour and shape channels for the field `series_index`, with a legend of `legend_width` pixels."""
        legend = self._build_legend(legend_width) if legend_width else None
        domain = list(range(len(self.names)))
        return {
            channel: {
                "field": "series_index",
                "type": "nominal",
                "scale": {"domain": domain, "range": list(values)},
                "legend": legend,
            }
            for channel, values in (("color", self.colours), ("shape", self.shapes))
        }

    def _build_legend(self, width: int) -> Chart:
        lines = [wrap_text(label, width - _LEGEND_SYMBOL_WIDTH) for label in self.labels]
        entry_width = max((estimate_text_width(line) for label in lines for line in label), default=0)
        return {
            "title": self.axis_title,
            "labelExpr": build_lookup_expression(lines),
            "columns": max(1, int(width // (entry_width + _LEGEND_SYMBOL_WIDTH))),
        }


def format_factor_name(factor: str) -> str:
    """Return `factor` as an axis or legend title."""
    return factor[:1].upper() + factor[1:].replace("_", " ")


def get_levels(dataset: Dataset, factor: str, observed: Iterable[Any] | None = None) -> Levels:
    """Return the levels of `factor` in the design of `dataset`, or only the `observed` ones."""
    names = dataset.outline.levels.get(factor, ())
    levels = Levels.from_names(factor, names, {name: dataset.get_level_label(factor, name) for name in names})
    own_conditions = [set(conditions) for conditions in dataset.outline.group_conditions.values()]
    if factor == "group" and sum(map(len, own_conditions)) == len(set().union(*own_conditions)) == len(names):
        # Each group has one condition of its own, so the two are one thing and share a colour.
        conditions = get_levels(dataset, "condition")
        indices = [conditions.indices[dataset.outline.group_conditions[name][0]] for name in names]
        colours, shapes = (tuple(values[i] for i in indices) for values in (conditions.colours, conditions.shapes))
        levels = replace(levels, colours=colours, shapes=shapes)
    return levels if observed is None else levels.select(observed)


def choose_series_factor(dataset: Dataset) -> str:
    """Return the factor that descriptive figures of `dataset` compare: the group if there is only one condition."""
    return "group" if len(dataset.conditions) == 1 and dataset.groups else "condition"
