"""The sections that are tables."""

from xml.etree.ElementTree import Element

from gssr.analysis.result import GpuSummary, Run
from gssr.analysis.series import overall_mean
from gssr.analysis.steps import Steps
from gssr.analysis.units import figure
from gssr.analysis.wording import duration, listing
from gssr.metrics import GPU_METRICS
from gssr.report import headline
from gssr.report.html import shared
from gssr.report.html.front import ledger_bar, ledger_key
from gssr.report.html.markup import Child, caption, pairs, table, tag
from gssr.store.schema import Kind

_MEASURES = (
    *("SM (%)", "Util. (%)", "Tensor (%)", "DRAM (%)", "Peak mem. (GiB)", "Power (W)", "Peak temp. (°C)"),
    *("Energy (Wh)", "At power cap (%)", "Slowed (%)", "Recorded (%)"),
)
#: A longer table starts with the worst, and none is longer than the second.
_IN_ORDER, _MOST_ROWS = 32, 1024


def proposal(run: Run) -> list[Element]:
    if not (run.gpus and run.whole):
        return []
    rows = [
        (name, whole, value(run.steady) if run.steady else "–", reading)
        for name, value, reading in shared.proposal_rows(run, run.whole)
        if (whole := value(run.whole)) != "–"
    ]
    steady = " to ".join(map(duration, run.shape.steady or ()))
    scope = f"The steady state runs from {steady}." if steady else "No steady state could be told."
    return [
        caption(f"{scope} Percentages are means over the accounted GPU time."),
        table(("", "Whole run", "Steady state", ""), rows, "proposal"),
    ]


def overview(run: Run, steps: Steps) -> list[Element]:
    rows: list[list[Child]] = [
        [
            tag("b" if each is run else "span", headline.step_name(each)),
            headline.shorten(headline.title(each), 60),
            f"{each.allocation.gpus:,}",
            duration(each.duration_s),
            figure(each.gpu_hours),
            ledger_bar(each.diagnosis.ledger, bool(each.score and each.score.is_upper_bound)),
        ]
        for each in steps.runs[:_MOST_ROWS]
    ]
    total = ledger_bar(steps.ledger, steps.is_upper_bound)
    rows.append([f"all {len(steps.runs):,}", "", "", "", figure(steps.gpu_hours), total])
    return [
        caption("This report's step is in bold. The time between steps was not recorded."),
        table(("Step", "", "GPUs", "Duration", "GPU-hours", "Ledger"), rows, "steps"),
        ledger_key(steps.ledger, steps.is_upper_bound),
    ]


def gpus_and_nodes(run: Run) -> list[Element]:
    if not run.gpus:
        return []
    named = {p for finding in run.diagnosis.findings if finding.kind in shared.BLAMING for p in finding.gpus}
    blamed, basis = {run.gpus[p].device.uuid for p in named}, run.score.basis if run.score else "gpu_util"

    def listed(noun: str, second: str, groups: list[tuple[str, str, list[GpuSummary]]]) -> list[Element]:
        def is_blamed(gpus: list[GpuSummary]) -> bool:
            return any(gpu.device.uuid in blamed for gpu in gpus)

        heading = f"Each {noun}"
        if len(groups) > _IN_ORDER:
            groups.sort(key=lambda g: (not is_blamed(g[2]), overall_mean((gpu.series for gpu in g[2]), basis) or 0.0))
            cut = len(groups) > _MOST_ROWS
            heading = f"The worst {_MOST_ROWS:,} of {len(groups):,} {noun}s" if cut else f"{heading}, the worst first"
        rows = [
            [name + " *" * is_blamed(gpus), cell, *shared.table_cells(run, gpus)]
            for name, cell, gpus in groups[:_MOST_ROWS]
        ]
        return [tag("h3", heading), table((noun[0].upper() + noun[1:], second, *_MEASURES), rows, "measures")]

    parts = [caption(shared.TABLE_LEGEND + " * Named by a finding." * bool(blamed))]
    parts += listed("GPU", "Rank", [(g.label, "–" if g.rank is None else str(g.rank), [g]) for g in run.gpus])
    nodes: dict[str, list[GpuSummary]] = {gpu.host: [] for gpu in run.gpus}
    for gpu in run.gpus:
        nodes[gpu.host].append(gpu)
    if 1 < len(nodes) < len(run.gpus):
        parts += listed("node", "GPUs", [(node, str(len(gpus)), gpus) for node, gpus in nodes.items()])
    return parts


def provenance(run: Run) -> list[Element]:
    unchecked = [(kinds, f"needs {lack}") for lack, kinds in headline.unchecked(run)] if run.gpus else []
    events = [
        (duration(event.time_s), f"{shared.describe_event(event)} ({listing(event.places)})")
        for event in run.occurrences
        if event.kind not in (Kind.DRIVER, Kind.FRAMEWORK, Kind.NO_METRIC)
    ]
    if len(events) > _MOST_ROWS:
        events[_MOST_ROWS:] = [("", f"{len(events) - _MOST_ROWS:,} more are in --json.")]
    return [
        *pairs("", shared.facts(run)),
        *pairs("Checks that could not be made", unchecked),
        *pairs("Metrics that are missing on some or all GPUs and nodes", shared.missing_metrics(run)),
        *pairs("Events", events),
    ]


def definitions() -> list[Element]:
    counters = [(GPU_METRICS[name].title, f"{GPU_METRICS[name].meaning}.") for name in shared.DEFINED_METRICS]
    return [
        *pairs("Terms", list(shared.TERMS.items())),
        *pairs("Causes in the ledger", list(shared.CAUSES.items())),
        *pairs("Counters", counters),
    ]
