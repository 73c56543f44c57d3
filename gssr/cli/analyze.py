"""`gssr analyze`."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from gssr.cli.shared import outputs
from gssr.cli.shared.executors import add_worker_options, runner_for
from gssr.cli.shared.input_options import add_reading_options, request_of
from gssr.cli.shared.parser import Parser, path
from gssr.cli.shared.progress_bar import progress_bar
from gssr.cli.shared.reports import Reports, add_output_options
from gssr.cli.shared.stamps import Stamp
from gssr.formatting import printable

if TYPE_CHECKING:
    from gssr.pipeline import Analysis, Result

_FEW_RUNS = 5


def make_parser() -> Parser:
    parser = Parser(
        "analyze",
        "Say how much of each run's GPU time did work, where the rest went, and what to change.\n"
        "A run is one job step, one launch outside Slurm, or one log.",
        [
            "gssr analyze -i ./profile_out --report",
            "gssr analyze profile_out/4711 -o report.pdf",
            "gssr analyze nvidia-smi.csv --gpus 0,1 --from 5m",
            "gssr analyze profile_out --json - | jq '.runs[].score'",
        ],
        usage="gssr analyze [-i] INPUT... [OPTIONS]",
    )
    add = parser.add_argument
    add("inputs", nargs="*", type=path, metavar="INPUT", help="recordings, other tools' GPU logs, or folders of them")
    add("-i", "--input", nargs="+", action="extend", type=path, default=[], help="another way to name the inputs")
    add("-rp", "--report", action="store_true", help="write a PDF for each run; -o FILE.pdf alone gives one for all")
    add("--html", action="store_true", help="write a web page for each run, with plots that zoom")
    add("--json", metavar="FILE", type=path, help="write the results as JSON; - means standard output")
    add(
        "-e",
        "--export",
        metavar="FILE",
        type=path,
        help="write the samples to a .csv, .parquet or .sqlite file, or to a .json trace for Perfetto",
    )
    add("--tensorboard", metavar="DIR", type=path, help="write each run's series and findings as a TensorBoard run")
    add_output_options(parser)
    add("-v", "--verbose", action="store_true", help="print all details, minor notes and what could not be checked")
    add(
        "--all",
        action="store_true",
        help=f"print every run's summary; more than {_FEW_RUNS} runs otherwise give a table",
    )
    add("-s", "--silent", action="store_true", help="print no summary")
    add("-hm", "--heatmap", action="store_true", help=argparse.SUPPRESS)  # CSCS's; it does nothing here
    add_reading_options(parser)
    add_worker_options(parser)
    return parser


def run(arguments: list[str]) -> int:
    parser = make_parser()
    options = parser.parse_intermixed_args(arguments)
    inputs = [Path(name) for name in (*options.input, *options.inputs)]
    if not inputs:
        parser.error("no input; name the recordings as in: gssr analyze -i ./profile_out")
    # NumPy would start a thread per core, for which the analysis has no use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _analyze(inputs, options)
    return 0


def _analyze(inputs: list[Path], options: argparse.Namespace) -> None:
    from gssr import export
    from gssr.cli.shared.run_reports import plan_run_reports, write_run_reports, write_tensorboard_runs
    from gssr.export import tensorboard
    from gssr.many.record import fingerprint_of
    from gssr.pipeline import analyze

    # Whatever would stop an output is found before the analysis, which can take minutes.
    request = request_of(options)
    reports = Reports.of(options)
    stamp = Stamp.of("analyze", sorted(inputs), options)
    json_path = outputs.file_named(options.json)
    export_path = None
    if options.export:
        if outputs.names_a_folder(options.export):
            raise export.needs_a_file(options.export)
        export_path = Path(options.export)
    targets = [target for target in (json_path, export_path, reports.file) if target]
    outputs.check_apart(targets, inputs)
    if json_path:
        outputs.check_replaceable(json_path, stamp.opening, reports.force)
    if export_path:
        write_export = export.writer_for(export_path)
        outputs.check_replaceable(export_path, None, reports.force)
    if options.tensorboard:
        tensorboard.check_installed()

    with runner_for(options.jobs, options.scheduler) as runner:
        analysis = analyze(inputs, request, runner)
    outputs.check_apart(targets, (file for result in analysis.results for file in result.run.paths))
    stamp = stamp.finding(fingerprint_of(analysis.results[0]))
    report_files = plan_run_reports(analysis, reports, options, stamp) if reports.suffixes else {}

    screen = outputs.screen_for(options.json)
    outputs.warn_of_unreadable(analysis.unreadable)
    if options.json == "-":
        print(_json(analysis), end="")
    elif not options.silent:
        print(_text(analysis.results, options), flush=True)
    if json_path:
        outputs.write_json(json_path, _json(analysis), stamp, reports.force)
    if export_path:
        with outputs.drafting(export_path) as draft, progress_bar():
            write_export(draft, analysis.results)
            outputs.check_replaceable(export_path, None, reports.force)
        print(printable(f"Export: {export_path}"), file=screen, flush=True)
    if options.tensorboard:
        write_tensorboard_runs(analysis, options, screen)
    write_run_reports(report_files, reports, options, len(analysis.results), screen)


def _json(analysis: "Analysis") -> str:
    from gssr.report.json import to_json

    return to_json(analysis)


def _text(results: "list[Result]", options: argparse.Namespace) -> str:
    from gssr.many.overview import overview_of
    from gssr.many.record import record_of
    from gssr.note import Note
    from gssr.report import terminal
    from gssr.report.many.summary import summary_text

    if options.all or len(results) <= _FEW_RUNS:
        return terminal.summaries(results, options.verbose)
    hint = Note("table", "To see each run's summary, add --all, or pick a job with --job.")
    return summary_text(overview_of([record_of(result) for result in results], notes=[hint]))
