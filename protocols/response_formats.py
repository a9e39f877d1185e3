"""What an item accepts as an answer: its options, a numeric range or free text."""

import random
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from pydantic import Field
lazy import numpy as np
lazy from numpy.typing import ArrayLike, NDArray

from protocols.common.toml_files import Text, TomlTable
from protocols.demographics import parse_number

ItemType = Literal["likert", "slider", "number", "choice", "text", "condition_choice"]
AnswerValue = int | float | str

MAX_OPTION_COUNT = 21
MAX_ANSWER_LENGTH = 2000
NO_CONDITION_VALUE = 0  # a `condition_choice` answer is otherwise a period, which counts from 1
_UNSTORABLE_PATTERN = re.compile(r"[\0\ud800-\udfff]")
_STEP_TOLERANCE = 1e-6  # in steps


class Option(TomlTable):
    """One response option of an item, or of every item of an instrument."""

    value: int = Field(ge=-1000, le=1000)
    label: Text
    applicable: bool = Field(True, description="False for an answer such as 'never travelled', which scores nothing.")


@dataclass(frozen=True)
class NumberRange:
    """The numbers from `minimum` to `maximum` in increments of `step`."""

    minimum: float
    maximum: float
    step: float

    @property
    def step_count(self) -> int:
        return round((self.maximum - self.minimum) / self.step)

    @property
    def decimal_count(self) -> int:
        """The number of decimal places that a value of the range can have."""
        exponents = (Decimal(repr(number)).normalize().as_tuple().exponent for number in (self.minimum, self.step))
        return max(0, *(-int(exponent) for exponent in exponents))

    def get_value(self, step_index: int) -> float:
        """Return the value `step_index` steps above the minimum, as an int if the range has only integers."""
        return round(self.minimum + step_index * self.step, self.decimal_count or None)

    def contains(self, values: ArrayLike) -> NDArray[np.bool_]:
        """Return whether each of `values` is within the range and on a step."""
        with np.errstate(invalid="ignore", over="ignore"):
            steps = (np.asarray(values, dtype=float) - self.minimum) / self.step
            nearest = np.rint(steps)
            return (np.abs(steps - nearest) <= _STEP_TOLERANCE) & (nearest >= 0) & (nearest <= self.step_count)

    def parse_value(self, text: str) -> float | None:
        """Return the value of the range that `text` spells with a decimal point or comma, or None."""
        number = parse_number(text)
        return None if isinstance(number, str) or not self.contains(number) else self.round_to_step(number)

    def round_to_step(self, number: float) -> float:
        """Return the value that is nearest to `number`, without floating-point error."""
        return self.get_value(round((number - self.minimum) / self.step))

    def __str__(self) -> str:
        steps = "" if self.step == 1 and not self.decimal_count else f" in steps of {self.step:.12g}"
        return f"{self.minimum:.12g} to {self.maximum:.12g}{steps}"


@dataclass(frozen=True)
class ResponseFormat:
    """The answers of an item of `type`: one of `options`, a value of `number_range`, or text if it has neither."""

    type: ItemType
    options: tuple[Option, ...] = ()
    number_range: NumberRange | None = None

    @property
    def values(self) -> tuple[int, ...]:
        return tuple(option.value for option in self.options)

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and the highest value that scores."""
        if self.number_range:
            return self.number_range.minimum, self.number_range.maximum
        values = [option.value for option in self.options if option.applicable] or self.values
        return min(values), max(values)

    def contains(self, values: ArrayLike) -> NDArray[np.bool_]:
        """Return whether each of the numbers `values` is an answer."""
        return self.number_range.contains(values) if self.number_range else np.isin(values, self.values)

    def is_valid(self, value: object) -> bool:
        """Return True if `value` is an answer. Text may be empty, and a boolean is no number."""
        if self.type == "text":
            return isinstance(value, str) and len(value) <= MAX_ANSWER_LENGTH and not _UNSTORABLE_PATTERN.search(value)
        if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > 1e15:
            return False
        return bool(self.contains(value)) if self.number_range else value in self.values

    def draw_answer(self, rng: random.Random) -> AnswerValue:
        """Return a uniformly random answer from `rng`, for a simulated participant."""
        if self.number_range:
            return self.number_range.get_value(rng.randint(0, self.number_range.step_count))
        return rng.choice(self.values) if self.options else "A simulated answer."

    def __str__(self) -> str:
        if self.type == "text":
            return f"text of up to {MAX_ANSWER_LENGTH} characters"
        return str(self.number_range or ", ".join(map(str, self.values)))
