"""The methods' paragraphs on the participants and on the design."""

import json
from collections import Counter

import pandas as pd

from analysis.presentation import apa
from analysis.presentation.methods.context import MethodsContext
from analysis.presentation.methods.references import WILLIAMS
from analysis.presentation.methods.sentences import (
    Phrase,
    Sentences,
    format_placeholder,
    format_times,
    join_phrases,
    to_lower_initial,
    to_sentence,
)
from analysis.presentation.sections.participant_flow import describe_participant_flow
from analysis.sources.store.enrolment_scores import get_enrolment_instruments
from analysis.text_formatting import format_count, format_list
from protocols.blinding_limits import list_blinding_limits
from protocols.design import Group
from protocols.schedule import count_orders, has_williams_orders
from protocols.storage.store_format import INFERABLE_LOG_KIND

_MAX_LISTED_ORDERS = 12


def describe_participants(context: MethodsContext) -> Sentences:
    """Yield the sentences on approval, recruitment, screening and the sample of `context`."""
    protocol, reporting = context.protocol, context.dataset.studies[0].reporting
    if context.results and context.dataset.simulated:
        yield "All participants were simulated by a program."
    approval = reporting.ethics_approval or format_placeholder("the ethics committee and its reference number")
    yield to_sentence(f"The study was approved by {approval}")
    if context.results and (reporting.preregistration or "").casefold() == "none":
        yield "It was not preregistered."
    elif context.results:
        address = reporting.preregistration or format_placeholder("the registration's address, or say that it was not")
        yield f"It was preregistered ({address})."
    slot_count = sum(study.current_plan.protocol.participants for study in context.dataset.studies)
    yield Phrase("The target sample [was] {}.", format_count(slot_count, "participant"))
    for text, request in (
        (reporting.sample_size_rationale, "the rationale for the sample size, such as a power analysis"),
        (reporting.recruitment, "how participants are recruited and compensated"),
    ):
        yield to_sentence(text) if text else format_placeholder(request)
    yield Phrase("Consent [was] recorded before screening.")
    if exclusions := [to_lower_initial(text).removesuffix(".") for text in protocol.screening.exclusions.values()]:
        yield Phrase("The exclusion criteria [were]: {}.", join_phrases(exclusions, "; ", "; and "))
    if context.results:
        yield describe_participant_flow(context.results)
        yield from _describe_sample(context)
    elif protocol.demographics:
        questions = format_list((f"“{question.text}”" for question in protocol.demographics), 50)
        yield f"Participants will be asked for {questions}, and may decline each question."


def _describe_sample(context: MethodsContext) -> Sentences:
    dataset = context.dataset
    participants = pd.concat([study.participants for study in dataset.studies])
    sample = participants[participants["participant"].isin(dataset.participant_codes)]
    records = [json.loads(text) for text in sample["demographics"].fillna("{}")]
    subject = f"The {format_count(len(sample), 'participant')} who began a session"
    for question in context.protocol.demographics:
        answers = pd.Series([record.get(question.name) for record in records]).dropna()
        if answers.empty:
            continue
        declined = f"; {len(sample) - len(answers)} gave no answer" if len(answers) < len(sample) else ""
        if question.choices:
            counts = answers.value_counts()
            counts = counts[
                [choice for choice in dict.fromkeys([*question.choices, *counts.index]) if choice in counts]
            ]
            choices = format_list((f"“{choice}” (n = {count})" for choice, count in counts.items()), 50)
            yield f"{subject} gave their {to_lower_initial(question.text).rstrip('?:.')} as {choices}{declined}."
        elif question.name == "age":
            yield f"{subject} were aged {_format_range(answers, ' years')}{declined}."
        else:
            yield f"{subject} gave values for “{question.text}” of {_format_range(answers)}{declined}."
        subject = "They"
    for name, instrument in get_enrolment_instruments([context.plan]).items():
        for scale in ["total"] if "total" in instrument.scale_names else instrument.scale_names:
            if len(scores := sample.get(f"{name}.{scale}", pd.Series()).dropna()):
                yield f"Their {apa.format_scale_name(name, scale)} scores were {_format_range(scores)}."


def _format_range(values: pd.Series, unit: str = "") -> str:
    numbers = pd.to_numeric(values, errors="coerce")
    low, high = (f"{round(number, 2):g}" for number in (numbers.min(), numbers.max()))
    if low == high:
        return f"{low}{unit}"
    mean, sd = apa.format_number(numbers.mean(), 1), apa.format_number(numbers.std(), 1)
    return f"{low} to {high}{unit} (M = {mean}, SD = {sd})"


def describe_design(context: MethodsContext) -> Sentences:
    """Yield the sentences on the conditions, groups, randomisation and blinding of `context`."""
    protocol, groups = context.protocol, context.protocol.effective_groups
    is_within, is_between = any(len(set(group.conditions)) > 1 for group in groups), len(groups) > 1
    names = {(True, True): "mixed", (True, False): "within-subjects", (False, True): "between-subjects"}
    design_name = names.get((is_within, is_between), "single-group")
    conditions = format_count(len(protocol.conditions), "condition")
    size = f"{len(groups)} groups and {conditions}" if is_between else conditions
    labels = context.quote_conditions(protocol.condition_names)
    yield Phrase("The study [had|have] a {} design with {}: {}.", design_name, size, labels)
    levels: dict[str, dict[str, None]] = {}
    for condition in protocol.conditions:
        for factor, level in condition.factors.items():
            levels.setdefault(factor, {})[level] = None
    if levels:
        factors = format_list(f"{factor} ({', '.join(values)})" for factor, values in levels.items())
        yield Phrase("The conditions [differed|differ] in {}.", factors)
    if len({(group.conditions, group.order) for group in groups}) > 1:
        for group in groups:
            yield from _describe_sequence(context, group, f"The group “{group.display_label}”")
    else:
        if is_between:
            request = "" if protocol.design.group_by else f" ({format_placeholder('what distinguishes them')})"
            yield Phrase(
                "The groups [were] {}{}.", format_list((f"“{group.display_label}”" for group in groups), 16), request
            )
        yield from _describe_sequence(context, groups[0], "Each participant")
    if protocol.blocks > 1 and any(has_williams_orders(protocol, group) for group in groups):
        yield Phrase("Every second block [reversed|reverse] the order.")
    yield from _describe_allocation(context)
    if context.results and not context.dataset.blind:
        yield from _describe_allocated_counts(context)
    yield from describe_blinding(context)


def _describe_sequence(context: MethodsContext, group: Group, subject: str) -> Sentences:
    protocol = context.protocol
    sequence, times = context.quote_conditions(group.conditions), format_times(protocol.blocks)
    has_all = len(group.conditions) > 1 and sorted(group.conditions) == sorted(protocol.condition_names)
    conditions = "every condition" if has_all else sequence
    if protocol.trials:
        yield Phrase("{} [rated|rate] every test clip under {} {}.", subject, conditions, times)
    elif len(set(group.conditions)) == 1:
        times = format_times(protocol.count_periods(group))
        yield Phrase("{} [experienced|experience] {} {}.", subject, context.quote_condition(group.conditions[0]), times)
    elif group.has_fixed_sequence:
        repeats = f", {times} over" if protocol.blocks > 1 else ""
        yield Phrase("{} [experienced|experience] {} in that fixed order{}.", subject, sequence, repeats)
    elif has_williams_orders(protocol, group):
        orders = Phrase(
            "one of the {} orders of a balanced Latin square design ({})", count_orders(protocol, group), WILLIAMS
        )
        yield Phrase("{} [experienced|experience] {} {}, in {}.", subject, conditions, times, orders)
    else:
        yield Phrase(
            "{} [experienced|experience] {} {}, in a random order for each participant.", subject, conditions, times
        )


def _describe_allocation(context: MethodsContext) -> Sentences:
    protocol, design, groups = context.protocol, context.protocol.design, context.protocol.effective_groups
    texts = {question.name: f"“{question.text}”" for question in protocol.demographics}
    if design.group_by:
        rules = format_list(f"“{group.display_label}” ({', '.join(group.answers)})" for group in groups)
        yield Phrase("The group [depended|depend] on the answer to {}: {}.", texts[design.group_by], rules)
    randomised = []
    if len({frozenset(group.answers) for group in groups}) < len(groups):
        size = "" if design.group_by else f" of {protocol.allocation_block_size}"
        randomised.append(f"to groups in permuted blocks{size}")
    if any(has_williams_orders(protocol, group) for group in groups):
        randomised.append("to orders in sets that use each order once")
    if randomised:
        strata = f", stratified by {format_list(map(texts.get, design.stratify_by))}" if design.stratify_by else ""
        yield Phrase(
            "The software [allocated|allocate] participants at random {}{}.", ", and ".join(randomised), strata
        )
        if protocol.seed is None:
            yield Phrase("The sequence [came|come] from a secret seed, and [was] concealed until allocation.")
        else:
            yield Phrase(
                "The sequence [came|come] from a seed in the protocol, so anyone with the protocol could compute it."
            )
    if len(protocol.clips) > 1 and not protocol.trials:
        yield Phrase(
            "The clips [were] rotated over exposures and participants, to balance them against the conditions."
        )
    if randomised:
        yield Phrase(
            "The allocation of a participant who [dropped/drops] out [was] passed on to the next one enrolled."
        )
    else:
        yield Phrase("A participant who [dropped/drops] out [could/can] be replaced.")


def _describe_allocated_counts(context: MethodsContext) -> Sentences:
    dataset, protocol = context.dataset, context.protocol
    if replacement_count := int(dataset.participants.dropna(subset="participant")["replacement"].sum()):
        yield f"The sample included {format_count(replacement_count, 'such replacement')}."
    sessions = dataset.sessions[dataset.sessions["block"] == 1].sort_values("period")
    for group in protocol.effective_groups:
        rows = sessions[sessions["group"] == group.name] if protocol.groups else sessions
        sequences = [tuple(conditions) for _, conditions in rows.groupby("participant")["condition"]]
        counts = Counter(sequence for sequence in sequences if len(sequence) == len(group.conditions))
        prefix = f"In “{group.display_label}”, the" if len(protocol.groups) > 1 else "The"
        if protocol.trials or group.has_fixed_sequence or not 0 < len(counts) <= _MAX_LISTED_ORDERS:
            if len(protocol.groups) > 1:
                yield f"The group “{group.display_label}” had {format_count(len(sequences), 'participant')}."
            continue
        orders = (f"{' → '.join(map(dataset.get_label, order))} (n = {counts[order]})" for order in sorted(counts))
        partial_count = len(sequences) - counts.total()
        remainder = f", and {partial_count} more did not reach every condition" if partial_count else ""
        yield f"{prefix} orders were {format_list(orders)}{remainder}."


def describe_blinding(context: MethodsContext) -> Sentences:
    """Yield the sentences on what the operator and the participants of `context` knew of the allocation."""
    dataset, studies = context.dataset, context.dataset.studies
    if limits := list_blinding_limits(context.protocol):
        yield Phrase("The operator [was not|not be] blind, because {}.", format_list(limits))
        return
    if context.results and (dataset.simulated or studies[0].pilot):
        yield "The operator was not blind, because pilot and simulated sessions display their conditions."
        return
    late_count = sum(
        int((study.attempts["started_at"] > (study.unblinded_at or float("inf"))).sum()) for study in studies
    )
    exception = f", except in {format_count(late_count, 'exposure')} after the study was unblinded"
    exception *= bool(context.results and late_count)
    yield Phrase("The operator [was] blind, and [saw|see] only a code for each exposure{}.", exception)
    if context.results and (emergency_count := int(dataset.participants["unblinded_at"].notna().sum())):
        yield f"The code was broken for {format_count(emergency_count, 'participant')} in an emergency."
        if inferable_count := context.log["participant"][context.log["kind"] == INFERABLE_LOG_KIND].nunique():
            yield f"A further condition of {format_count(inferable_count, 'participant')} could be deduced from that."
