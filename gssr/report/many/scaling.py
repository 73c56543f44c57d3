"""The document of `gssr scaling`."""

import math
from collections.abc import Callable

from gssr.compare.units import UNITS, Unit
from gssr.diagnosis.kinds import LEDGER_LABELS
from gssr.diagnosis.model import UNEXPLAINED, WORKING
from gssr.formatting import capitalised, count, duration, energy, listing, percent, three_digits
from gssr.many.comparable import TIME
from gssr.many.scaling import GOOD_EFFICIENCY, Estimate, Point, Scaling
from gssr.report.document import Block, Bullets, Document, Points, Row, Section, Table, Text, Verdict, XYChart
from gssr.report.ledger import total_bar
from gssr.report.many import cells
from gssr.thresholds import LEAST_LOSS

_KINDS = {
    "strong": "The runs are taken as strong scaling: the same work is split over more GPUs.",
    "weak": "The runs are taken as weak scaling: each GPU does the same work at every size.",
    None: "The work per step fits neither strong nor weak scaling. Throughput compares them all the same.",
}
#: Going by run time, the unit of work is one run.
_RUN = Unit("runs", "run", "duration_s", lot=1.0, lot_name="")


def unit_of(scaling: Scaling) -> Unit:
    return _RUN if scaling.measure == TIME else UNITS[scaling.measure]


def figures_of(point: Point, unit: Unit) -> tuple[Estimate, float, float | None]:
    """What was measured, and the GPU-hours and energy, for the time and the amount that the unit is given for."""
    measured = Estimate(point.measured.value * unit.period_s, point.measured.error)
    energy_j = None if point.energy_j_per_unit is None else point.energy_j_per_unit * unit.lot
    return measured, point.gpu_hours_per_unit * unit.lot, energy_j


def scaling_document(scaling: Scaling) -> Document:
    first, last = scaling.points[0], scaling.points[-1]
    notes = [note.text for note in scaling.notes]
    if any(point.totals.is_upper_bound for point in scaling.points):
        notes.append("A score with ≤ is an upper bound, because SM counters were missing.")
    sections = [
        Section("Scaling", [_verdict(scaling), _table(scaling), Text(_units(scaling)), *_charts(scaling)]),
        Section("Where the time went", _ledgers(scaling)),
        Section("Notes", [Bullets(notes)] if notes else []),
    ]
    runs = [record for point in scaling.points for record in point.records]
    models = sorted({model for record in runs for model in record.gpu_models})
    subtitle = ", ".join([count(len(runs), "run"), *models])
    return Document(f"Scaling from {first.gpus:,} to {last.gpus:,} GPUs", sections, [subtitle], scaling.simulated)


def _verdict(scaling: Scaling) -> Verdict:
    best, first = scaling.largest_efficient, scaling.points[0]
    good = f"{GOOD_EFFICIENCY:.0%}"
    if best is first:
        text = f"no size above {count(first.gpus, 'GPU')} keeps {good} efficiency."
    else:
        efficiency = percent(best.efficiency.value)
        text = f"the largest size that keeps {good} efficiency is {best.gpus:,} GPUs, with {efficiency}."
    if scaling.is_assumed:
        text = f"if a {unit_of(scaling).one} is the same work at every size, {text}"
    return Verdict(capitalised(text), count(best.gpus, "GPU"), _KINDS[scaling.kind])


def _table(scaling: Scaling) -> Table:
    unit = unit_of(scaling)
    write: Callable[[float], str]
    if scaling.measure == TIME:
        head, write = "Run time", duration
    else:
        head, write = capitalised(unit.rate.replace("_per_", "/")), three_digits
    rows: list[Row] = []
    for point in scaling.points:
        measured, gpu_hours, energy_j = figures_of(point, unit)
        rows.append(
            [
                f"{point.gpus:,}",
                f"{len(point.records):,}",
                _with_error(measured, write),
                _with_error(point.speedup, lambda value: f"{value:.2f}"),
                f"{point.gpus / scaling.points[0].gpus:,.4g}",
                _with_error(point.efficiency, percent),
                three_digits(gpu_hours),
                energy(energy_j),
            ]
        )
    return Table(["GPUs", "Runs", head, "Speed-up", "Ideal", "Efficiency", "GPU-hours", "Energy"], rows, "", "", ())


def _with_error(estimate: Estimate, write: Callable[[float], str]) -> str:
    if estimate.error is None:
        return write(estimate.value)
    return f"{write(estimate.value)} ± {write(estimate.value * estimate.error)}"


def _units(scaling: Scaling) -> str:
    unit = unit_of(scaling)
    text = f"GPU-hours and energy are per {unit.lot_words}"
    if scaling.work_grows:
        text += f" on {count(scaling.points[0].gpus, 'GPU')}, and for the same work at the other sizes"
    if unit is not _RUN:
        text += ", in the steady state"
    text += "."
    if any(point.measured.error is not None for point in scaling.points):
        text += " ± gives the 95% interval from repeated runs."
    return text


def _charts(scaling: Scaling) -> list[Block]:
    sizes = [point.gpus for point in scaling.points]
    speedup = _line(sizes, [point.speedup for point in scaling.points], 1.0)
    ideal = Points(sizes, [size / sizes[0] for size in sizes], "ideal", reference=True)
    efficiency = _line(sizes, [point.efficiency for point in scaling.points], 100.0)
    good = Points(sizes, [100 * GOOD_EFFICIENCY] * len(sizes), f"{GOOD_EFFICIENCY:.0%}", reference=True)
    against = f"Against {count(sizes[0], 'GPU')}."
    return [
        XYChart("Speed-up", "GPUs", "speed-up", [speedup, ideal], against, log_x=True, log_y=True),
        XYChart("Efficiency", "GPUs", "%", [efficiency, good], "The speed-up as a share of the ideal.", log_x=True),
    ]


def _line(sizes: list[int], estimates: list[Estimate], factor: float) -> Points:
    intervals = [estimate.interval or (math.nan, math.nan) for estimate in estimates]
    values = [factor * estimate.value for estimate in estimates]
    return Points(sizes, values, "measured", [(factor * low, factor * high) for low, high in intervals])


def _ledgers(scaling: Scaling) -> list[Block]:
    if not any(point.totals.ledger for point in scaling.points):
        return []
    rows: list[Row] = [
        [
            f"{point.gpus:,}",
            cells.worked(point.totals),
            _causes(point),
            total_bar(point.totals),
        ]
        for point in scaling.points
    ]
    table = Table(["GPUs", "Worked", "Main causes", "Where the time went"], rows, text_columns=(2, 3))
    change = _largest_change(scaling)
    return [table, Text(change)] if change else [table]


def _causes(point: Point) -> str:
    ledger = point.totals.ledger
    kinds = point.totals.causes
    return listing([f"{cells.cause_name(point.totals, kind)} {percent(ledger[kind])}" for kind in kinds[:3]])


def _largest_change(scaling: Scaling) -> str:
    first, last = scaling.points[0], scaling.points[-1]
    before, after = first.totals.ledger, last.totals.ledger
    if not (before and after) or first.totals.is_upper_bound != last.totals.is_upper_bound:
        return ""
    # Throughput is that of the steady state, so the time around it cannot lower it.
    outside = () if scaling.measure == TIME else ("startup", "idle_tail")
    growth = {kind: share - before.get(kind, 0.0) for kind, share in after.items() if kind not in (WORKING, *outside)}
    kind = max(growth, key=growth.__getitem__, default=None)
    if kind is None or growth[kind] < LEAST_LOSS:
        return ""
    lost = "probably lost" if kind in last.totals.confidence else "lost"
    what = "unexplained time" if kind == UNEXPLAINED else f"the time {lost} to {LEDGER_LABELS[kind]}"
    return (
        f"From {first.gpus:,} to {last.gpus:,} GPUs, {what} grew the most: "
        f"from {percent(before.get(kind, 0.0))} to {percent(after[kind])}."
    )
