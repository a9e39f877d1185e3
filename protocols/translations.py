"""Translations of the instruments and the headset's wording, read from `instruments/NAME.LANGUAGE.toml`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
lazy import tomlkit

from protocols.common.errors import SealegsError
from protocols.common.toml_files import format_value, parse_toml_model, read_text
from protocols.instruments import Instrument, parse_instrument
from protocols.schema import Protocol
from protocols.wording import Wording

WORDING_NAME = "wording"
"""The NAME of the file that translates the protocol's `[wording]`."""

_ITEM_TEXT_KEYS = ("text", "help", "left_anchor", "right_anchor", "none_label")


class Translation(BaseModel):
    """The `wording` and `instruments` of one language. What is absent is in that language already."""

    wording: Wording | None = None
    instruments: dict[str, Instrument] = {}

    def list_panel_texts(self) -> list[str]:
        """Return every text that a headset panel may show."""
        texts: list[str] = []
        if wording := self.wording:
            texts += [value for _, value in wording if isinstance(value, str)]
            texts += [*wording.video_names, *wording.steps.values()]
        for instrument in self.instruments.values():
            for item in (item for item in instrument.items if item.type != "text"):
                texts += [instrument.prompt, *(getattr(item, key) or "" for key in _ITEM_TEXT_KEYS)]
                texts += [option.label for option in instrument.get_response_format(item).options]
        return texts


def list_required_translations(
    protocol: Protocol, instruments: Mapping[str, Instrument]
) -> list[tuple[str, Instrument | Wording]]:
    """Return (language, original) for each of `instruments` and the wording that `protocol` needs translated."""
    headset_steps = [step for step in protocol.steps if step.type != "operator_task"]
    step_texts = {text: text for step in headset_steps for text in (step.title, step.text) if text}
    wording = protocol.wording.model_copy(update={"steps": step_texts})
    originals: list[Instrument | Wording] = [wording, *instruments.values()]
    languages = protocol.questionnaires.languages
    return [(code, original) for code in languages for original in originals if original.language.lower() != code]


def format_translation_draft(original: Instrument | Wording, language: str) -> str:
    """Return the TOML text of `original` marked as `language`, in which a translator replaces the texts."""
    document = original.model_dump(mode="json", exclude_defaults=isinstance(original, Instrument))
    return tomlkit.dumps({**document, "language": language})


def get_translation_name(original: Instrument | Wording, language: str) -> str:
    """Return the name of the file that holds `original` in `language`."""
    return f"{original.name if isinstance(original, Instrument) else WORDING_NAME}.{language}.toml"


def load_translations(
    protocol: Protocol, instruments: Mapping[str, Instrument], directory: Path
) -> dict[str, Translation]:
    """Load from `directory` every translation of `instruments` and the wording that `protocol` needs, by language.

    Raise SealegsError if one is missing, or does not match its original.
    """
    required = list_required_translations(protocol, instruments)
    paths = [directory / get_translation_name(original, language) for language, original in required]
    if missing_names := [path.name for path in paths if not path.is_file()]:
        raise SealegsError(
            f"questionnaires.languages = {format_value(protocol.questionnaires.languages)} needs translations that "
            f"are missing: {', '.join(missing_names)}.",
            "Add them to the study's instruments directory, or remove the language.",
            "Add them under Set up, or remove the language.",
        )
    translations: dict[str, Translation] = {}
    for (language, original), path in zip(required, paths, strict=True):
        translation = translations.setdefault(language, Translation())
        match parse_translation(read_text(path), original, language, str(path)):
            case Instrument() as instrument:
                translation.instruments[instrument.name] = instrument
            case wording:
                translation.wording = wording
    return translations


def parse_translation(text: str, original: Instrument | Wording, language: str, source: str) -> Instrument | Wording:
    """Parse TOML `text` as `original` in `language`. Raise SealegsError, naming `source`, unless only text differs."""
    translated: Instrument | Wording
    if isinstance(original, Instrument):
        translated = parse_instrument(text, source)
        problems = list(_compare_instruments(original, translated))
    else:
        translated = parse_toml_model(text, Wording, source)
        problems = [f"{key} is missing" for key in original.model_dump() if key not in translated.model_fields_set]
        problems += [f"steps lacks {format_value(key)}" for key in original.steps if key not in translated.steps]
        if len(translated.video_names) != len(original.video_names):
            problems.append(f"video_names should have {len(original.video_names)} entries")
    if translated.language.lower() != language:
        problems.insert(0, f'language = "{translated.language}" should be "{language}"')
    if problems:
        raise SealegsError(
            f"{source} does not match its original: {'; '.join(problems[:10])}.",
            "Translate every text, and keep the ids, values and scales as they are.",
        )
    return translated


def _compare_instruments(original: Instrument, translated: Instrument) -> Iterator[str]:
    """Yield a phrase for each difference between `original` and `translated` other than their text."""
    expected, actual = _describe_structure(original), _describe_structure(translated)
    for key in expected:
        if key in actual and expected[key] != actual[key]:
            yield f"{key} should be {format_value(expected[key])}"


def _describe_structure(instrument: Instrument) -> dict[str, Any]:
    structure: dict[str, Any] = {"name": instrument.name, "the items": instrument.item_ids}
    for item in instrument.items:
        response_format = instrument.get_response_format(item)
        structure |= {
            f"the type of {item.id}": item.type,
            f"reverse of {item.id}": item.reverse,
            f"the answers of {item.id}": str(response_format),
            f"the applicable options of {item.id}": [option.applicable for option in response_format.options],
            f"the texts of {item.id}": [key for key in _ITEM_TEXT_KEYS if getattr(item, key)],
        }
    structure["the scales"] = instrument.scale_names
    return structure | {f"the scale {scale.name}": scale.model_dump(exclude={"name"}) for scale in instrument.scales}
