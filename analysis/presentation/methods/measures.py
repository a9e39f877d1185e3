"""The methods' paragraph on the questionnaires and the other measures."""

from collections.abc import Iterator

from analysis.presentation import apa
from analysis.presentation.methods.context import MethodsContext
from analysis.presentation.methods.references import INSTRUMENT_REFERENCES
from analysis.presentation.methods.sentences import (
    Phrase,
    Sentence,
    Sentences,
    format_duration,
    format_placeholder,
    join_phrases,
)
from analysis.text_formatting import format_count, format_list
from protocols.derived_measures import DERIVED_MEASURES
from protocols.instruments import Instrument

_DESK_PHASES = ("intake", "follow_up", "discharge")
_DESK = "outside the headset"


def describe_measures(context: MethodsContext) -> Sentences:
    """Yield the sentences on when and where each questionnaire of `context` was answered, and on other measures."""
    introduced: set[str] = set()
    for phase, time, names in _iter_schedule(context):
        if context.results:  # an amendment may have added one that nobody answered
            answers = context.dataset.answers
            answered_names = set(answers["instrument"][answers["phase"] == phase].unique())
            names = tuple(name for name in names if name in answered_names)
        if names:
            instruments = join_phrases(
                _name_instrument(context.dataset.instruments[name], introduced) for name in names
            )
            yield Phrase(
                "{}, participants [answered|answer] {} {}.",
                time,
                instruments,
                _describe_location(context, phase, names),
            )
    if "ssq" in introduced:
        yield Phrase("The SSQ's total, nausea, oculomotor and disorientation scores [used|use] the published weights.")
    yield from _describe_languages(context)
    if probe := context.protocol.probe:
        yield Phrase(
            "During the video, a dot [appeared|appear] every {:g} to {:g} s, and participants [had|have] {:g} s "
            "to respond.",
            probe.min_interval_seconds,
            probe.max_interval_seconds,
            probe.timeout_seconds,
        )
    yield from _describe_other_measures(context)


def _iter_schedule(context: MethodsContext) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Yield each phase, the phrase for its time, and the names of its instruments."""
    protocol, questionnaires, trials = context.protocol, context.protocol.questionnaires, context.protocol.trials
    exposure = "the trials" if trials else "each exposure" if protocol.periods > 1 else "the exposure"
    yield "intake", "At enrolment", questionnaires.enrolment
    yield "pre", f"Before {exposure}", questionnaires.before
    if questionnaires.during:
        interval = format_duration(questionnaires.during_every_seconds)
        yield "during", f"Every {interval} during {'a clip' if trials else exposure}", (questionnaires.during,)
    if trials:
        yield "post", "After each trial", (trials.method,)
        yield "break", "At each break", tuple(filter(None, [protocol.sickness_instrument]))
    yield "post", f"After {exposure}", questionnaires.after
    yield "final", "After the last exposure", questionnaires.final
    for follow_up in questionnaires.follow_up:
        delays = format_list(map(format_duration, follow_up.delays_seconds))
        yield "follow_up", f"At {delays} after {exposure}", (follow_up.instrument,)
    yield "discharge", "At the end of each visit", (questionnaires.discharge,)


def _name_instrument(instrument: Instrument, introduced: set[str]) -> Sentence:
    """Return the full name and the source of `instrument`, or only its short name if it is in `introduced`."""
    reference, source = INSTRUMENT_REFERENCES.get(instrument.name), instrument.source or ""
    if reference and not source.startswith(reference.citation.split()[0].rstrip(",")):  # a lab's file of the same name
        reference = None
    abbreviation = apa.format_instrument_name(instrument.name)
    if instrument.name in introduced:
        return f"the {abbreviation}" if reference else f"“{instrument.title}”"
    introduced.add(instrument.name)
    details = format_count(len(instrument.items), "item")
    if len(instrument.items) == 1 and instrument.items[0].is_scorable:
        low, high = instrument.get_response_format(instrument.items[0]).bounds
        details += f", from {low:g} to {high:g}"
    if reference:
        return Phrase("the {} ({}; {}; {})", instrument.title, abbreviation, details, reference)
    question = f": “{instrument.items[0].text}”" if len(instrument.items) == 1 else ""
    return f"“{instrument.title}” ({details}{question}{f'; source: {source}' if source else ''})"


def _describe_location(context: MethodsContext, phase: str, names: tuple[str, ...]) -> str:
    """Return where the instruments `names` were answered in `phase`, from the record or else from the plan."""
    other_location = "aloud to the operator" if phase == "during" else _DESK
    if not context.results:
        is_spoken = phase == "during" and any(condition.is_external for condition in context.protocol.conditions)
        if is_spoken:
            return (
                f"in the headset, or {other_location} in another program"
                if context.protocol.video_sources
                else other_location
            )
        return _DESK if phase in _DESK_PHASES else "in the headset"
    answers = context.dataset.answers.dropna(subset="value")
    answers = answers[(answers["phase"] == phase) & answers["instrument"].isin(names)]
    is_at_desk = (
        (answers["entered"] == "desk")
        .groupby([answers["session"].fillna(answers["participant"]), answers["take"]])
        .any()
    )
    if is_at_desk.all():
        return other_location
    exceptions = f" ({is_at_desk.sum()} of {len(is_at_desk)} times, at least partly {other_location})"
    return "in the headset" + (exceptions if is_at_desk.any() else "")


def _describe_languages(context: MethodsContext) -> Sentences:
    if not (languages := context.protocol.questionnaires.languages):
        return
    counts = context.dataset.participants["language"].value_counts()
    listed = format_list(
        f"“{code}” (n = {counts.get(code, 0)})" if context.results else f"“{code}”" for code in languages
    )
    yield Phrase(
        "The questionnaires [were] given in the {} {}.", "language" if len(languages) == 1 else "languages", listed
    )
    if any(
        instrument.language.lower() != code for instrument in context.plan.instruments.values() for code in languages
    ):
        yield format_placeholder("the source of each translation")


def _describe_other_measures(context: MethodsContext) -> Sentences:
    """Decide from the plan which measures exist, since deriving them reads every frame log."""
    protocol, studies = context.protocol, context.dataset.studies
    names = [name for name in DERIVED_MEASURES if (protocol.probe if "probe" in name else protocol.video_sources)]
    if context.results:
        has_flow = any(stimulus.viewport_flow for study in studies for stimulus in study.measures.values())
        names = [name for name in names if has_flow or name != "viewport_flow"]
        names += [name for study in studies for name in study.imported_measure_names]
    else:
        variables = (name for test in context.dataset.plan.hypotheses for name in (test.measure, test.against))
        names += [name for name in variables if name and "." not in name and name not in context.dataset.instruments]
    for name, measure in DERIVED_MEASURES.items():
        if name in names:
            yield Phrase("{} [was] defined as {}.", measure.label, measure.definition)
    if imported := format_list(dict.fromkeys(name for name in names if name not in DERIVED_MEASURES)):
        request = format_placeholder("the equipment, units and processing")
        yield Phrase("Other equipment [recorded|record] {} ({}).", imported, request)
