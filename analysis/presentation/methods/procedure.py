"""The methods' paragraphs on the apparatus and on the procedure."""

import json
from collections import Counter
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import pandas as pd

from analysis.presentation.methods.context import MethodsContext
from analysis.presentation.methods.references import P919
from analysis.presentation.methods.sentences import Phrase, Sentences, format_duration, format_placeholder
from analysis.presentation.sections.safety import describe_discharges
from analysis.sources.dataset import Dataset
from analysis.sources.store.playback_records import read_display_documents
from analysis.text_formatting import format_count, format_list
from protocols.discharge_gate import UnusableGateError, get_discharge_gate
from protocols.steps import ProtocolStep

_DISPLAY_DESCRIPTIONS = {"window": "in a desktop window, not a headset,", "offscreen": "off screen, with no headset,"}
_STEP_TIMES = {
    "before_exposure": "Before each exposure",
    "after_exposure": "After each exposure",
    "first_session": "Before the first exposure",
    "last_session": "After the last exposure",
}


def describe_apparatus(context: MethodsContext) -> Sentences:
    """Yield the sentences on the software, the headset, the posture and the playback health of `context`."""
    protocol, limits = context.protocol, context.protocol.health
    sessions = _read_exposed_sessions(context.dataset) if context.results else None
    rig_counts = Counter(() if sessions is None else sessions["rig"].tolist())  # trials repeat one document
    records = {rig: json.loads(rig) for rig in rig_counts}
    releases = dict.fromkeys(filter(None, (record.get("versions", {}).get("sealegs") for record in records.values())))
    yield Phrase("The study [was] run with Sealegs {}.", format_list(releases) or version("sealegs"))
    counts: Counter[str] = Counter()
    for rig, record in records.items():
        if record.get("display") != "external":
            counts[_describe_display(record)] += rig_counts[rig]
    if len(counts) > 1:
        displays = (f"{display} in {format_count(count, 'exposure')}" for display, count in counts.items())
        yield f"The video was shown {'; and '.join(displays)}."
    elif counts:
        yield f"The video was shown {next(iter(counts))}."
    else:
        headset = protocol.playback.headset_model or format_placeholder("the make and model")
        yield Phrase(
            "Participants [wore|wear] an OpenXR headset ({}) at {:g} Hz.", headset, protocol.playback.refresh_hz
        )
    posture = context.dataset.studies[0].reporting.posture or format_placeholder("the posture, such as seated")
    yield Phrase("Participants [were] {}.", posture.removesuffix("."))
    if protocol.video_sources:
        yield Phrase(
            "Every display frame [was] logged. Playback [counted|count] as faulty if over {:g}% of frames "
            "[came/come] late, a stall [exceeded/exceeds] {:g} ms, motion smoothing [affected/affects] over {:g}% "
            "of frames, or focus or tracking [was/is] lost{}.",
            limits.late_percent,
            limits.stall_ms,
            limits.smoothed_percent,
            f" more than {limits.interruptions} times" if limits.interruptions else "",
        )
    if sessions is not None and len(verdicts := sessions["healthy"].dropna()):
        faulty_count = int((verdicts == 0).sum())
        yield f"It was faulty in {faulty_count or 'none'} of the {format_count(len(verdicts), 'exposure')}."
    if protocol.playback.lsl:
        yield Phrase("Event markers and the head's pose [were] sent over Lab Streaming Layer.")


def _read_exposed_sessions(dataset: Dataset) -> pd.DataFrame:
    """Return the sessions of `dataset` whose clip started, in the order run, with their display's JSON as `rig`."""
    documents = pd.concat(map(read_display_documents, dataset.studies))
    return dataset.sessions.merge(documents, on="session").sort_values("exposure_started_at")


def _describe_display(metadata: dict[str, Any]) -> str:
    rate = f"at {metadata.get('refresh_hz', 0):g} Hz"
    if description := _DISPLAY_DESCRIPTIONS.get(metadata.get("display", "")):
        return f"{description} {rate}"
    pixels = " × ".join(map(str, metadata.get("eye_pixels", ())))
    resolution = f", rendered at {pixels} pixels for each eye" if pixels else ""
    gpu = f" (GPU: {metadata['gpu'].partition('/')[0]})" if metadata.get("gpu") else ""
    return f"in a headset ({metadata.get('headset')}, OpenXR runtime {metadata.get('runtime')}) {rate}{resolution}{gpu}"


def describe_procedure(context: MethodsContext) -> Sentences:
    """Yield the sentences on the course of a visit in `context`: steps, trials, rests, stops and discharge."""
    protocol = context.protocol
    if protocol.questionnaires.practice:
        yield Phrase(
            "At the start, participants [practised|practise] answering and stopping in the headset, with no motion."
        )
    for step in protocol.steps:
        yield from _describe_step(step, is_session_of_trials=bool(protocol.trials))
    yield from _describe_trials(context)
    yield from _describe_rests(context)
    yield from _describe_stop_rules(context)
    with suppress(UnusableGateError):  # an earlier release froze a gate that could not work
        if gate := get_discharge_gate(protocol, context.plan.instruments):
            limit = round(gate.limit, 1)
            yield Phrase("Participants [were] discharged once their {} [was/is] below {:g}.", gate.score_label, limit)
    if context.results:
        yield from describe_discharges(context.dataset)


def _describe_step(step: ProtocolStep, is_session_of_trials: bool) -> Sentences:
    time = _STEP_TIMES[step.when]
    if is_session_of_trials:
        time = "Before the trials" if step.precedes_exposure else "After the trials"
    if step.type == "baseline":
        duration = format_duration(step.duration_seconds)
        yield Phrase("{}, participants [rested|rest] in the headset for a baseline of {}.", time, duration)
    elif step.type == "instruction":
        yield Phrase("{}, they [read|read] an instruction in the headset: “{}”", time, step.text)
    else:
        yield Phrase("{}, the operator [confirmed|confirm] a task: “{}”", time, step.text)


def _describe_trials(context: MethodsContext) -> Sentences:
    protocol, reference = context.protocol, context.protocol.reference_condition
    if not (trials := protocol.trials):
        return
    group = max(protocol.effective_groups, key=protocol.count_periods)
    training_count = len(trials.training_clips) * len(trials.list_training_conditions(group.conditions))
    limit = "up to " if len({protocol.count_periods(group) for group in protocol.effective_groups}) > 1 else ""
    test_trials = format_count(protocol.periods - training_count, "trial")
    method = "absolute category rating" if trials.method == "acr" else "degradation category rating"
    yield Phrase(
        "One session [held|hold] {}{} of {} ({}), in a random order for each participant.",
        limit,
        test_trials,
        method,
        P919,
    )
    if len(protocol.clips) - len(trials.training_clips) > 1:
        yield Phrase("No clip [followed|follow] itself.")
    if reference and trials.method == "dcr":
        label, gap = context.quote_condition(reference), format_duration(trials.gap_seconds)
        yield Phrase("Each trial [showed|show] the clip under {} first, {} before the test.", label, gap)
    elif reference:
        yield Phrase("The condition {} [served|serve] as a hidden reference.", context.quote_condition(reference))
    if training_count:
        training = format_count(training_count, "training trial")
        yield Phrase("The session [began|begin] with {} on separate clips, which no analysis [used|use].", training)
    length = f" of at least {format_duration(60 * trials.break_minutes)}" if trials.break_minutes else ""
    yield Phrase(
        "A break{} with a sickness rating [was] due every {}.", length, format_duration(60 * trials.break_every_minutes)
    )


def _describe_rests(context: MethodsContext) -> Sentences:
    rest, limit = context.protocol.rest, context.protocol.safety.recovery_ssq_below
    if context.session_count > 1:
        limits = {"at least": rest.seconds, "at most": rest.max_seconds}
        if bounds := format_list(f"{bound} {format_duration(value)}" for bound, value in limits.items() if value):
            yield Phrase("The rest between exposures [was] set to {}.", bounds)
        else:
            yield Phrase("No minimum rest [was] set between exposures.")
        sessions = context.dataset.sessions.sort_values("period")
        previous_ended_at = sessions.groupby("participant")["exposure_ended_at"].shift()
        if context.results and len(seconds := (sessions["exposure_started_at"] - previous_ended_at).dropna()):
            median, low, high = (format_duration(float(value)) for value in seconds.agg(["median", "min", "max"]))
            yield f"The median time between exposures was {median}{f' (range {low} to {high})' * (low != high)}."
            if seconds.min() < rest.seconds and (context.dataset.simulated or context.dataset.studies[0].pilot):
                yield "The rests were shortened, as pilot and simulated sessions allow."
    if limit is not None:
        subject = "The trials" if context.protocol.trials else "Each exposure"
        yield Phrase(
            "{} [began|begin] only once the SSQ total [was/is] below {:g} (the recovery criterion).", subject, limit
        )
    for kind, rule in (("rest_override", "the minimum rest"), ("recovery_override", "the recovery criterion")):
        if override_count := context.count_log_entries(kind):
            yield f"The operator waived {rule} in {format_count(override_count, 'session')}."


def _describe_stop_rules(context: MethodsContext) -> Sentences:
    protocol, safety = context.protocol, context.protocol.safety
    yield Phrase("Participants [could|be able to] stop an exposure at any time, and [were] questioned after it.")
    causes = []
    if protocol.sickness_instrument and safety.stop_above_rating is not None:
        causes.append(f"a rating above {safety.stop_above_rating}")
    if protocol.questionnaires.during and safety.stop_after_unanswered is not None:
        causes.append(format_count(safety.stop_after_unanswered, "unanswered rating", "unanswered ratings in a row"))
    if causes:
        subject = "The session" if protocol.trials else "An exposure"
        yield Phrase("{} [was] stopped automatically by {}.", subject, " or ".join(causes))


def describe_departures(context: MethodsContext) -> Sentences:
    """Yield the sentences on the deviations and amendments in `context`, or in a draft on how they are recorded."""
    if not context.results:
        yield "The protocol will be frozen at the first session. Any later amendment or deviation will be reported."
        return
    counts = context.log["kind"][context.log["category"] == "deviation"].value_counts()
    kinds = format_list(f"{str(kind).replace('_', ' ')} ({count})" for kind, count in counts.items())
    yield f"The recorded deviations from the protocol were: {kinds}." if kinds else "No deviation was recorded."
    amendments = [amendment for study in context.dataset.studies for amendment in study.amendments]
    for amendment in amendments:
        time = "after unblinding" if amendment.after_unblinding else "after the first session"
        changes = "; ".join(change.removeprefix("protocol.") for change in amendment.changes)
        yield f"The protocol was amended {time} ({changes}), with the reason “{amendment.reason}”."
    if not amendments:
        yield "The protocol was frozen at the first session, and was not amended."
