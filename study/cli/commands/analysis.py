"""`sealegs analyze`, `score`, `export`, `power` and `dashboard`."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from study.cli.arguments import JsonOption, validate_html_path
from study.cli.output import print_json, print_message, show_progress_bar, show_transient_progress
lazy from analysis.dashboard.launch import ENTRY_SCRIPT, DashboardConfig, preload_dashboard
lazy from analysis.exports.csv_escaping import to_escaped_csv
lazy from analysis.exports.export import export_study
lazy from analysis.presentation.blocks import Paragraph
lazy from analysis.presentation.html import render_report
lazy from analysis.presentation.section_registry import PRIMARY_RESULT, build_cautions, build_terminal_summary
lazy from analysis.presentation.sections.primary_result import SIMULATION_WARNING
lazy from analysis.presentation.sections.sample_size import build_sample_size_section, list_effects
lazy from analysis.presentation.sections.table import build_column_summary
lazy from analysis.presentation.terminal import print_blocks
lazy from analysis.results.json_output import serialize_results
lazy from analysis.results.power_plan import build_power_design, set_assumptions
lazy from analysis.results.results import AnalysisResults
lazy from analysis.sources.loader import load_dataset
lazy from analysis.sources.tables.files.discovery import is_table_source, read_table_files
lazy from analysis.sources.tables.options import TableOptions, split_labels
lazy from analysis.sources.tables.parser import parse_tables
lazy from analysis.sources.tables.questions import TableQuestion
lazy from analysis.stats.power import compute_sample_size
lazy from protocols.common.atomic_files import replace_atomically
lazy from protocols.schema import Protocol
lazy from protocols.storage.study_directory import StudyDirectory
lazy from study.cli.web_server import serve_app

CodingOption = Annotated[
    Literal["0-3", "1-4"] | None, typer.Option("--coding", help="The numbers that a table uses for None to Severe.")
]
ColumnOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="COLUMN=MEANING",
        help='What a table\'s column holds, such as "Subj=participant", "F=nausea" or "D:S=items". May be repeated.',
    ),
]
SheetOption = Annotated[str | None, typer.Option("--sheet", help="Read only this sheet of a workbook.")]
EncodingOption = Annotated[
    str | None, typer.Option("--encoding", metavar="NAME", help="The encoding of a table's text, such as gbk.")
]
LabelsOption = Annotated[
    str | None,
    typer.Option(
        "--labels", metavar="WORDS", help='A table\'s own answer words in order, such as "None,A little,Some,A lot".'
    ),
]
InstrumentOption = Annotated[
    str | None,
    typer.Option(
        "--instrument", metavar="NAME", help="A table's questionnaire: a bundled name or a TOML file. By default, ssq."
    ),
]
SeparateIdsOption = Annotated[
    bool, typer.Option("--separate-ids", help="Equal ids in different tables are different participants.")
]
PlanOption = Annotated[
    str | None,
    typer.Option("--plan", metavar="FILE.toml", help="Plan a table's tests with the analysis table of this TOML file."),
]


def analyze_sources(
    sources: Annotated[
        list[Path], typer.Argument(metavar="SOURCE...", help="Study directories, or tables of answers.")
    ],
    outcome: Annotated[
        Literal["post", "change"] | None,
        typer.Option(
            "--outcome", help="Scores after exposure, or their change from before. By default, the protocol's."
        ),
    ] = None,
    coding: CodingOption = None,
    columns: ColumnOptions = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    labels: LabelsOption = None,
    instrument: InstrumentOption = None,
    separate_ids: SeparateIdsOption = False,
    plan: PlanOption = None,
    as_json: JsonOption = False,
    report: Annotated[
        Path | None, typer.Option("--report", metavar="FILE.html", help="Also write a full report.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the report if it exists.")] = False,
) -> None:
    """Score the questionnaires and compare the conditions."""
    if report is not None:
        validate_html_path("--report", report, overwrite)
    options = TableOptions(
        coding, tuple(columns or ()), sheet, encoding, split_labels(labels), instrument, separate_ids, plan
    )
    with show_transient_progress("Analysing"):
        results = AnalysisResults(load_dataset(sources, options), outcome)
        document, blocks = (
            (serialize_results(results), []) if as_json else (None, list(build_terminal_summary(results)))
        )
    assumptions = results.dataset.parsed_table.assumptions if results.dataset.parsed_table else ()
    if as_json:
        print_json(document)
        for note in filter(None, (*results.dataset.notes, results.withheld_reason)):
            if note not in (assumption.problem for assumption in assumptions):
                print_message(note)
    else:
        print_blocks(blocks)
    _print_questions(assumptions)
    if report is not None:
        _write_report(results, report)


def _print_questions(questions: Iterable[TableQuestion]) -> None:
    for question in questions:
        print_message(f"{question.problem} {question.format_advice()}")


def print_primary_result(study_directory: Path) -> None:
    """Print the first section of `analyze` for the study in `study_directory`."""
    with show_transient_progress("Analysing"):
        blocks = list(build_terminal_summary(AnalysisResults(load_dataset([study_directory])), (PRIMARY_RESULT,)))
    print_blocks(blocks)


def _write_report(results: AnalysisResults, report: Path) -> None:
    with show_progress_bar("Drawing the report") as progress, replace_atomically(report) as temporary_path:
        temporary_path.write_text(render_report(results, progress), encoding="utf-8")
    print_message(f"Wrote {report}.")


def score_table(
    tables: Annotated[
        list[Path], typer.Argument(metavar="TABLE...", help="Tables of answers, or directories of them.")
    ],
    coding: CodingOption = None,
    columns: ColumnOptions = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    labels: LabelsOption = None,
    instrument: InstrumentOption = None,
    separate_ids: SeparateIdsOption = False,
) -> None:
    """Print each questionnaire's scores as CSV. The table needs no conditions."""
    options = TableOptions(
        coding, tuple(columns or ()), sheet, encoding, split_labels(labels), instrument, separate_ids
    )
    with show_transient_progress("Reading the table"):
        table = parse_tables(read_table_files(tables), options)
    questions = [*filter(None, [table.design_question]), *table.assumptions]
    notes = [note for note in table.notes if note not in (question.problem for question in questions)]
    cautions = [SIMULATION_WARNING] * table.simulated + notes
    print_blocks([*build_column_summary(table), *(Paragraph(text, "caution") for text in cautions)], stderr=True)
    _print_questions(questions)
    sys.stdout.buffer.write(to_escaped_csv(table.compute_scores()).encode())  # UTF-8, whatever the console's code page


def export_data(
    study_directory: Annotated[Path, typer.Argument(metavar="DIR", help="A study directory.")],
    output_directory: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty directory.")],
    export_format: Annotated[
        Literal["csv", "bids"], typer.Option("--format", help="Tidy CSV, or Motion-BIDS.")
    ] = "csv",
    private: Annotated[
        bool, typer.Option("--private", help="Add dates, notes, free text, screening and adverse events to CSV files.")
    ] = False,
) -> None:
    """Write a study's data in an open format, with times made relative."""
    with show_progress_bar("Exporting") as progress:
        notes = export_study(study_directory, output_directory, export_format, private, progress)
    for note in (*notes, f"Wrote {output_directory}."):
        print_message(note)


def estimate_sample_size(
    source: Annotated[
        Path | None,
        typer.Argument(metavar="[SOURCE]", help="Plan for this study's or table's analysis, and offer its own effect."),
    ] = None,
    effect: Annotated[
        float | None,
        typer.Option(
            "--effect",
            "--dz",
            help="Cohen's d_z within participants, Cohen's d between groups, or the planned test's proportion, hazard "
            "ratio or correlation.",
        ),
    ] = None,
    target_power: Annotated[float, typer.Option("--power", help="The probability of detecting the effect.")] = 0.8,
    alpha: Annotated[float | None, typer.Option("--alpha", help="By default, the protocol's or 0.05.")] = None,
    conditions: Annotated[
        int | None,
        typer.Option(
            "--conditions", min=2, max=16, help="Each treatment is tested against one control. By default, 2."
        ),
    ] = None,
    groups: Annotated[
        int | None, typer.Option("--groups", min=2, max=16, help="Compare this many groups of different participants.")
    ] = None,
    dropout: Annotated[
        float, typer.Option("--dropout", help="The fraction of participants expected not to finish.")
    ] = 0,
    hypothesis: Annotated[
        str | None, typer.Option("--hypothesis", help="Plan for the hypothesis of SOURCE that has this name.")
    ] = None,
    stop_rate: Annotated[
        float | None,
        typer.Option("--stop-rate", help="For a log-rank test, the fraction of exposures stopped. By default, 0.3."),
    ] = None,
    pair_count: Annotated[
        int | None,
        typer.Option(
            "--pairs",
            min=2,
            max=10_000,
            help="For rmcorr, each participant's pairs. By default, one an exposure.",
        ),
    ] = None,
    coding: CodingOption = None,
    columns: ColumnOptions = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    labels: LabelsOption = None,
    instrument: InstrumentOption = None,
    plan: PlanOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compute the sample size that a design needs."""
    options = TableOptions(coding, tuple(columns or ()), sheet, encoding, split_labels(labels), instrument, plan=plan)
    with show_transient_progress("Working out the sizes"):
        protocol, results = _load_power_source(source, options, needs_results=effect is None)
        design = build_power_design(protocol or results, conditions, alpha, groups, hypothesis)
        design = set_assumptions(design, stop_rate, pair_count)
        effects = list_effects(design, results) if effect is None else {effect: list_effects(design).get(effect, "")}
        sizes = [compute_sample_size(design, size, target_power, dropout) for size in effects]
    if as_json:
        rows = [
            {design.effect_scale.name: size.effect, **asdict(size), "source": effects[size.effect]} for size in sizes
        ]
        print_json(asdict(design) | {"power": target_power, "dropout": dropout, "sizes": rows})
    else:
        print_blocks(build_cautions(results, include_notes=False) if results else [])
        planned_count = protocol.participants if protocol else None
        print_blocks(build_sample_size_section(design, sizes, target_power, planned_count, effects))


def _load_power_source(
    source: Path | None, options: TableOptions, needs_results: bool
) -> tuple[Protocol | None, AnalysisResults | None]:
    """Return the protocol of a study `source`, and the results of a table or, if `needs_results`, of a begun study."""
    if source is None:
        return None, None
    if source.exists() and is_table_source(source):
        return None, AnalysisResults(load_dataset([source], options))
    directory = StudyDirectory(source)
    protocol = directory.load_protocol()
    directory.load_instruments(protocol)  # validates the hypotheses
    has_results = needs_results and directory.database_file.is_file()
    return protocol, AnalysisResults(load_dataset([source])) if has_results else None


def serve_dashboard(
    sources: Annotated[
        list[Path] | None,
        typer.Argument(metavar="SOURCE...", help="Study directories or tables. With none, upload one."),
    ] = None,
    coding: CodingOption = None,
    columns: ColumnOptions = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    labels: LabelsOption = None,
    instrument: InstrumentOption = None,
    separate_ids: SeparateIdsOption = False,
    plan: PlanOption = None,
    port: Annotated[int | None, typer.Option("--port", min=1, max=65535, help="By default, any free port.")] = None,
    browser: Annotated[
        bool, typer.Option("--browser/--no-browser", help="Open the page in the default browser.")
    ] = True,
) -> None:
    """Explore the results in a browser."""
    options = TableOptions(
        coding, tuple(columns or ()), sheet, encoding, split_labels(labels), instrument, separate_ids, plan
    )
    with show_transient_progress("Starting the dashboard"):
        config = DashboardConfig.from_sources(sources or [], options)
        preload_dashboard(config)
    serve_app(ENTRY_SCRIPT, [config.model_dump_json()], port, browser)
