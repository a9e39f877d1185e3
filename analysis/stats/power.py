"""Power and sample size, for a comparison of means, a preference, a time to stop or a correlation."""

import bisect
import math
from dataclasses import dataclass
from typing import NamedTuple

from scipy import special, stats
lazy from pingouin import power_corr, power_ttest

from analysis.stats.paired import MIN_PAIRS
from protocols.common.errors import SealegsError
from protocols.schedule import generate_williams_orders

MAX_PARTICIPANTS = 100_000
MIN_RANK_EFFICIENCY = 0.864
"""The lower bound, over all distributions, of either rank test's asymptotic efficiency relative to its t test."""
DEFAULT_STOP_RATE = 0.3


class EffectScale(NamedTuple):
    """An effect's JSON key `name` and its `label`. Its size is above `low`, up to `high`, and not `null`."""

    name: str
    label: str
    low: float
    high: float
    null: float


_D_Z, _D = EffectScale("d_z", "Cohen's d_z", 0, 10, 0), EffectScale("d", "Cohen's d", 0, 10, 0)
_EFFECT_SCALES = {
    "t": _D_Z,
    "wilcoxon": _D_Z,
    "binomial": EffectScale("proportion", "proportion", 0, 0.99, 0.5),
    "log_rank": EffectScale("hazard_ratio", "hazard ratio", 0, 100, 1),
    "rmcorr": EffectScale("r", "correlation r", 0, 0.99, 0),
}


@dataclass(frozen=True)
class PowerDesign:
    """The `test` of one of a family of `contrasts` at `alpha`. The field names are JSON keys."""

    conditions: int = 2
    contrasts: int = 1
    alpha: float = 0.05
    test: str = "t"
    """`t` or `wilcoxon` within participants, and `welch`, `mann_whitney` or `anova` between them. Or else `binomial`,
    `log_rank` or `rmcorr`."""
    groups: int = 1
    tested_groups: int = 1
    """How many of `groups` contribute to the test."""
    one_sided: bool = False
    cycle: int | None = None
    """The number of participants that balances the groups and orders. None for one set of Williams orders."""
    levels: int | None = None
    """How many levels a participant chooses from in `binomial`, or how many levels `log_rank` compares."""
    stop_rate: float | None = None
    """For `log_rank`, the fraction of exposures that are stopped for sickness, over all levels."""
    pairs: int | None = None
    """For `rmcorr`, the number of pairs of values from each participant."""

    @property
    def effect_scale(self) -> EffectScale:
        """The scale on which the effect of `test` is given."""
        return _EFFECT_SCALES.get(self.test, _D)

    @property
    def is_paired(self) -> bool:
        """True if the effect is Cohen's d_z within participants."""
        return self.test in ("t", "wilcoxon")


@dataclass(frozen=True)
class SampleSize:
    """The number of participants, in all groups together, `needed` to detect the standardised `effect`."""

    effect: float
    needed: int
    balanced: int
    """`needed`, rounded up to whole cycles of groups and orders."""
    to_recruit: int
    """`balanced`, increased to allow for dropout."""
    power: float
    """The power with `balanced` participants."""


def compute_power(design: PowerDesign, effect: float, participant_count: int) -> float:
    """Return the power of one test of `design` to detect `effect`, with `participant_count` in equal groups.

    It is at Holm's first and strictest step, alpha / contrasts. An ANOVA's `effect` is between its two extreme groups,
    with the others midway, which gives the least power: the noncentrality is n d² / 2.
    """
    alpha, efficiency = design.alpha / design.contrasts, 1.0
    if compute_test_power := _POWER_FUNCTIONS.get(design.test):
        return compute_test_power(design, abs(effect), participant_count * design.tested_groups // design.groups, alpha)
    if design.test in ("wilcoxon", "mann_whitney"):
        efficiency = MIN_RANK_EFFICIENCY
    count = efficiency * participant_count / design.groups * (design.tested_groups if design.is_paired else 1)
    if count < 2:
        return 0.0
    if design.test == "anova":
        df1, df2 = design.tested_groups - 1, design.tested_groups * (count - 1)
        return float(stats.ncf.sf(special.fdtri(df1, df2, 1 - alpha), df1, df2, count * effect**2 / 2))
    contrast, alternative = (
        "paired" if design.is_paired else "two-samples",
        "greater" if design.one_sided else "two-sided",
    )
    return float(power_ttest(abs(effect), count, alpha=alpha, contrast=contrast, alternative=alternative))


def _compute_binomial_power(design: PowerDesign, proportion: float, count: int, alpha: float) -> float:
    """Return the exact power against one half. Of k levels, the tested two are taken to get 2 / k of the choices."""
    count, proportion = 2 * count // (design.levels or 2), max(proportion, 1 - proportion)
    critical_count = stats.binom.isf(alpha if design.one_sided else alpha / 2, count, 0.5)  # any more rejects
    lower_tail = 0 if design.one_sided else stats.binom.sf(critical_count, count, 1 - proportion)
    return float(stats.binom.sf(critical_count, count, proportion) + lower_tail)


def _compute_log_rank_power(design: PowerDesign, hazard_ratio: float, count: int, alpha: float) -> float:
    """Return the power by Freedman's formula: χ² has the noncentrality E ((1 − HR) / (1 + HR))² for E stops.

    Of k levels, the two extreme ones have 2 / k of the stops. Within participants, each one's first stop is counted.
    """
    level_count = design.levels or 2
    stop_count = count * (design.stop_rate or DEFAULT_STOP_RATE) * 2 / level_count
    noncentrality = stop_count * ((1 - hazard_ratio) / (1 + hazard_ratio)) ** 2
    return float(stats.ncx2.sf(special.chdtri(level_count - 1, alpha), level_count - 1, noncentrality))


def _compute_correlation_power(design: PowerDesign, r: float, count: int, alpha: float) -> float:
    """Return the power of a Pearson correlation with the same df, which is N (k − 1) − 1 for k pairs from N people."""
    df = count * ((design.pairs or 2) - 1) - 1
    alternative = "greater" if design.one_sided else "two-sided"
    return float(power_corr(r, df + 2, alpha=alpha, alternative=alternative)) if df > 2 else 0.0


_POWER_FUNCTIONS = {
    "binomial": _compute_binomial_power,
    "log_rank": _compute_log_rank_power,
    "rmcorr": _compute_correlation_power,
}


def compute_sample_size(design: PowerDesign, effect: float, power: float = 0.8, dropout: float = 0) -> SampleSize:
    """Return the smallest sample in which `design` detects `effect` with `power`, allowing for the `dropout` rate."""
    scale = design.effect_scale
    size = abs(effect) if scale.null == 0 else effect
    if not scale.low < size <= scale.high or size == scale.null:
        exception = f", other than {scale.null:g}" if scale.null else ""
        raise SealegsError(
            f"--effect {effect:g} is out of range.",
            f"Give a {scale.label} above {scale.low:g} and up to {scale.high:g}{exception}.",
        )
    if not (0 < design.alpha < power < 1 and 0 <= dropout < 1):
        raise SealegsError(
            f"Expected 0 < --alpha < --power < 1 and 0 <= --dropout < 1, got --alpha {design.alpha:g}, "
            f"--power {power:g} and --dropout {dropout:g}.",
            "Give fractions, as in --alpha 0.05 --power 0.8 --dropout 0.1.",
        )
    candidates = range(MIN_PAIRS * design.groups, MAX_PARTICIPANTS + 1, design.groups)
    index = bisect.bisect_left(candidates, True, key=lambda count: compute_power(design, effect, count) >= power)
    if index == len(candidates):
        raise SealegsError(
            f"--effect {effect:g} would need more than {MAX_PARTICIPANTS:,} participants.",
            f"Give an --effect further from {scale.null:g}, or a lower --power.",
        )
    if design.test == "binomial":  # its power is a sawtooth, so find the count from which it stays high enough
        nearby = range(index, min(index + 20 + 4 * math.isqrt(index * (design.levels or 2)), len(candidates) - 1))
        index = 1 + max((i for i in nearby if compute_power(design, effect, candidates[i]) < power), default=index - 1)
    cycle = design.cycle or design.groups * len(generate_williams_orders(design.conditions))
    balanced_count = math.ceil(candidates[index] / cycle) * cycle
    recruit_count = math.ceil(round(balanced_count / (1 - dropout), 9))
    balanced_power = compute_power(design, effect, balanced_count)
    return SampleSize(effect, candidates[index], balanced_count, recruit_count, balanced_power)
