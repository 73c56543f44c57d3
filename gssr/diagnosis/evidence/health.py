"""The findings that claim no loss: faults, throttling, memory, and how the working time is used."""

from collections.abc import Iterator

import numpy as np

from gssr import thresholds
from gssr.analysis.activity import PIPES
from gssr.diagnosis import advice
from gssr.diagnosis.facts import Facts, positions
from gssr.diagnosis.model import Evidence, EvidencePlots, Line
from gssr.formatting import duration, listing, percent, quantity, sentence
from gssr.store.schema import GPU_FAULTS, Kind
from gssr.timeseries.masks import mean_of

#: The Xids that a program's own error usually causes.
_OF_THE_PROGRAM = {13, 31, 43, 45}
_MOST_TOLD = 3
_REASONS = ("thermal", "hardware")


def without_loss(facts: Facts) -> Iterator[Evidence]:
    yield from _gpu_fault(facts)
    finders = {
        "throttling": _throttling,
        "memory_growth": _memory_growth,
        "shared_gpu": _shared_gpu,
        "no_tensor": _no_tensor,
        "memory_bound": _memory_bound,
        "memory_headroom": _memory_headroom,
    }
    for kind, find in finders.items():
        if facts.can_check(kind):
            yield from find(facts)


def _nodes(facts: Facts, gpus: list[int]) -> list[str]:
    return [facts.summary.gpus[position].host for position in gpus]


def _gpu_fault(facts: Facts) -> Iterator[Evidence]:
    summary = facts.summary
    faults = [event for event in summary.run.events if event.kind == Kind.FAULT and event.subject in GPU_FAULTS]
    if not faults:
        return
    places = {place for event in faults for place in event.places}
    gpus = [position for position, gpu in enumerate(summary.gpus) if gpu.label in places]
    told = [f"At {duration(event.time_s)} on {listing(event.places)}, {event.text}." for event in faults[:_MOST_TOLD]]
    remedy, cause = (
        advice.report_to_operators(facts.job, "the GPU and the time", _nodes(facts, gpus)),
        faults[0].subject,
    )
    if all(event.subject == "xid" and event.code in _OF_THE_PROGRAM for event in faults):
        cause = "program_xid"
        remedy = (
            "Try compute-sanitizer, since this Xid usually follows a bad address in the program, or a kill. "
            "If it happens only on this GPU, tell the operators."
        )
    others = [position for position in facts.used if position not in gpus]
    lines = [Line("at fault", facts.basis, gpus), Line("others", facts.basis, others)]
    span, plots = (
        (faults[0].time_s, faults[-1].time_s),
        EvidencePlots([lines], facts.whole, "The red line marks the fault."),
    )
    yield Evidence("gpu_fault", "measured", " ".join(told), remedy, gpus=gpus, cause=cause, span=span, plots=plots)


def _throttling(facts: Facts) -> Iterator[Evidence]:
    """Thermal or hardware slowdown with a lower clock. Reaching the power cap is normal."""
    summary = facts.summary
    known = [position for position in facts.used if {"thermal", "sm_clock_mhz"} <= summary.gpus[position].series.keys()]
    series = [summary.gpus[position].series for position in known]
    share = np.array([max(each[reason].mean for reason in _REASONS) for each in series])
    if not (share >= thresholds.LEAST_LOSS).any():
        return
    clocks = np.array([each["sm_clock_mhz"].bins for each in series], float)
    weight = np.nan_to_num([np.fmax(*(each[reason].bins for reason in _REASONS)) for each in series]) * ~np.isnan(
        clocks
    )
    low = np.nansum(weight * clocks, axis=1) / np.maximum(weight.sum(axis=1), 1e-9)
    top = np.fmax([summary.gpus[position].device.max_sm_clock_mhz for position in known], np.nanmax(clocks))
    # A bin that is only partly slowed hides the depth, so the bar is lowered with it.
    depth = (weight**2).sum(axis=1) / np.maximum(weight.sum(axis=1), 1e-9)
    rows = (share >= thresholds.LEAST_LOSS) & (low < top * (1 - (1 - thresholds.LOW_CLOCK) * depth))
    gpus = [known[row] for row in positions(rows)]
    if not gpus:
        return
    reason = max(_REASONS, key=lambda name: sum(series[row][name].mean for row in positions(rows)))
    heat = [series[row]["temp_c"].peak for row in positions(rows) if "temp_c" in series[row]]
    hottest = f" and up to {max(heat):.0f} °C" if heat else ""
    text = sentence(
        f"{facts.names(gpus)} had {reason} slowdown {percent(mean_of(share[rows]))} of the time, at about "
        f"{mean_of(low[rows]):,.0f} MHz of {mean_of(top[rows]):,.0f}{hottest}"
    )
    bins = np.flatnonzero(weight[rows].any(axis=0))
    lines = [Line("slowed", "sm_clock_mhz", gpus), Line("others", "sm_clock_mhz", sorted({*known} - {*gpus}))]
    panels = [lines, [line._replace(metric="temp_c") for line in lines]]
    yield Evidence(
        "throttling",
        "measured",
        f"{text} Slow kernels still count as working, so the score hides this.",
        advice.report_to_operators(facts.job, facts.names(gpus), _nodes(facts, gpus)),
        gpus=gpus,
        headline=f"The driver slowed {facts.names(gpus)} down" if len(gpus) == 1 else None,
        cause=reason,
        span=(float(summary.edges[bins[0]]), float(summary.edges[bins[-1] + 1])),
        plots=EvidencePlots(panels, facts.whole, "The clock is low although the GPU has work."),
    )


def _memory_growth(facts: Facts) -> Iterator[Evidence]:
    """An allocator's cache grows early and then stays, so the rise must go on in each quarter, and to the end."""
    summary, middles = facts.summary, (facts.summary.edges[1:] + facts.summary.edges[:-1]) / 2
    #: By GPU: the seconds until its memory is full, its growth per second, and its last use.
    growing: dict[int, tuple[float, float, float]] = {}
    for position in positions(facts.symptoms.runs):
        gpu = summary.gpus[position]
        used = gpu.series["mem_used_bytes"].bins.astype(float) if "mem_used_bytes" in gpu.series else middles * np.nan
        quarters = np.array_split(np.flatnonzero((facts.symptoms.time[position] > 0) & ~np.isnan(used)), 4)
        if len(quarters[-1]) < thresholds.LEAST_CELLS - 1:
            continue
        first, final, size = np.median(used[quarters[0]]), np.median(used[quarters[-1]]), gpu.device.mem_total_bytes
        rise = final - first
        if not rise > thresholds.RARE * np.fmax(size, final):
            continue
        levels = [first, *(np.median(used[quarter]) for quarter in quarters[1:-1]), final]
        earlier, latest = (np.median(used[half]) for half in np.array_split(quarters[-1], 2))
        if min(np.diff(levels).min(), 2 * (latest - earlier)) > thresholds.SLIGHT * rise:
            bytes_s = float(rise / (np.median(middles[quarters[-1]]) - np.median(middles[quarters[0]])))
            last = float(np.median(used[quarters[-1][-3:]]))
            growing[position] = (max(0.0, size - last) / bytes_s if size > 0 else np.inf, bytes_s, last)
    if not growing:
        return
    gpus, worst = list(growing), min(growing, key=lambda position: (growing[position][0], -growing[position][1]))
    left_s, bytes_s, last = growing[worst]
    seconds, unit = (3600, "hour") if facts.whole[1] > 1800 else (60, "minute")
    rate = f"{quantity(bytes_s * seconds, 'bytes')} per {unit}"
    text = f"On {facts.full_name(worst)} it rose by {rate}, to {quantity(last, 'bytes')}."
    if left_s < np.inf:
        size_text = quantity(summary.gpus[worst].device.mem_total_bytes, "bytes")
        full_at = duration(facts.steady[1] + left_s)
        text += f" At that rate, its {size_text} would be full an estimated {full_at} after the start."
    plots = EvidencePlots([[Line("", "mem_used_bytes", gpus)]], facts.whole, "The used memory climbs through the run.")
    headline, remedy = f"Memory kept growing on {facts.names(gpus)}", advice.remedy("memory_growth", facts.job)
    yield Evidence("memory_growth", "measured", text, remedy, gpus=gpus, headline=headline, plots=plots)


def _shared_gpu(facts: Facts) -> Iterator[Evidence]:
    visits = [(position, each) for position, gpu in enumerate(facts.summary.gpus) for each in gpu.foreign_processes]
    if not visits:
        return
    gpus = sorted({position for position, _ in visits})
    position, longest = max(visits, key=lambda visit: visit[1].end_s - visit[1].start_s)
    held = f", and held {quantity(longest.mem_bytes, 'bytes')}" if longest.mem_bytes > 0 else ""
    alone = "ask for the node with --exclusive" if facts.job.on_slurm else "choose a free GPU with CUDA_VISIBLE_DEVICES"
    yield Evidence(
        "shared_gpu",
        "measured",
        f"Process {longest.pid}, which no rank started, was on {facts.full_name(position)} from "
        f"{duration(longest.start_s)} to {duration(longest.end_s)}{held}. The figures include its work.",
        f"Unless it is a server of your own, {alone}, or tell the operators.",
        gpus=gpus,
        headline=f"Another process used {facts.names(gpus)}",
        span=(min(each.start_s for _, each in visits), max(each.end_s for _, each in visits)),
        plots=EvidencePlots(
            [[Line("", "mem_used_bytes", [position])], facts.activity([position])],
            facts.around(longest.start_s, longest.end_s),
            "These plots include the other process's memory and activity.",
        ),
    )


def _no_tensor(facts: Facts) -> Iterator[Evidence]:
    sm, fp32, fp64, tensor = (
        facts.summary.while_running(f"{name}_active") for name in ("sm", "fp32", "fp64", "tensor")
    )
    on_fp32 = (fp32 >= thresholds.BUSY_PIPE * sm) & (fp32 >= thresholds.SLIGHT)
    gpus = positions(on_fp32 & (np.maximum(tensor, fp64) < thresholds.IDLE_PIPE * sm))
    if gpus:
        lines = [Line("FP32", "fp32_active", gpus), Line("tensor", "tensor_active", gpus)]
        yield Evidence(
            "no_tensor",
            "measured",
            f"The FP32 pipe was at {percent(mean_of(fp32[gpus]))} and the tensor cores at "
            f"{percent(mean_of(tensor[gpus]))}. This time counts as working.",
            f"{advice.remedy('no_tensor', facts.job)} Then check that the results hold.",
            gpus=gpus,
            plots=EvidencePlots(
                [facts.activity(gpus), lines], facts.whole, "The FP32 pipe is busy, and the tensor cores are not."
            ),
        )


def _memory_bound(facts: Facts) -> Iterator[Evidence]:
    sm, dram = facts.summary.while_running("sm_active"), facts.summary.while_running("dram_active")
    pipes = np.nansum([facts.summary.while_running(name) for name in PIPES], axis=0)
    works = (facts.symptoms.density >= thresholds.THIN_DENSITY) & (sm >= thresholds.LOW_WORK)
    gpus = positions(works & (dram >= thresholds.HIGH_DRAM * sm) & (pipes < thresholds.BUSY_PIPE * sm))
    if gpus:
        lines = [Line(name, f"{name.lower()}_active", gpus) for name in ("DRAM", "tensor", "FP32")]
        yield Evidence(
            "memory_bound",
            "likely",
            f"DRAM activity was {percent(mean_of(dram[gpus]))}, of about 80% that programs can reach, while the "
            f"arithmetic pipes together were at {percent(mean_of(pipes[gpus]))}. This time counts as working.",
            f"{advice.remedy('memory_bound', facts.job)} For decoding and stencils, this is normal.",
            gpus=gpus,
            plots=EvidencePlots(
                [facts.activity(gpus), lines], facts.whole, "DRAM activity is far above the arithmetic pipes."
            ),
        )


def _memory_headroom(facts: Facts) -> Iterator[Evidence]:
    """Free memory helps only where the kernels are small. A GPU that is starved gains nothing from it."""
    gpus = positions(facts.symptoms.runs)
    working = [gpu for gpu in facts.summary.gpus if gpu.use.running and "mem_used_bytes" in gpu.series]
    if not working or not mean_of(facts.symptoms.density[gpus]) < thresholds.LOW_WORK:
        return
    # All ranks grow together, so the fullest GPU sets the room.
    fullest = max(working, key=lambda gpu: gpu.series["mem_used_bytes"].peak / gpu.device.mem_total_bytes)
    peak, size = fullest.series["mem_used_bytes"].peak, fullest.device.mem_total_bytes
    if 0 < peak < thresholds.SMALL_PEAK * size:
        panels = [[Line("", "mem_used_bytes", gpus)], facts.activity(gpus)]
        yield Evidence(
            "memory_headroom",
            "measured",
            f"The job used at most {quantity(peak, 'bytes')} of {quantity(size, 'bytes')}, "
            f"with SM activity at {percent(facts.mean('sm_active', gpus))}.",
            advice.remedy("memory_headroom", facts.job),
            gpus=gpus,
            plots=EvidencePlots(panels, facts.whole, "The dashed line is the size of the GPU's memory."),
        )
