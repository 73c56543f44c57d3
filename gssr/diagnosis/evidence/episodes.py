"""The episodes that are findings as they stand: unused GPUs, the start-up, a hang, separate runs and the tail."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from gssr import thresholds
from gssr.analysis.activity import TRAFFIC
from gssr.analysis.symptoms import BETWEEN_RUNS, HANG, PROFILER, STARTUP, TAIL, UNUSED
from gssr.analysis.workload.frames import RENDEZVOUS, WAITING
from gssr.analysis.workload.model import Stall
from gssr.diagnosis import advice
from gssr.diagnosis.collective_words import left_waiting, what_to_do
from gssr.diagnosis.facts import Facts
from gssr.diagnosis.model import Evidence, EvidencePlots, Line
from gssr.diagnosis.postmortem import gone_ranks, stopped_first, was_left_running
from gssr.diagnosis.workload_words import last_stacks, main_stall, odd_stacks, place_of
from gssr.formatting import about, count, duration, joined, listing, percent, quantity, sentence, times
from gssr.metrics import GPU_METRICS
from gssr.timeseries.masks import mean_of


def plain_episodes(facts: Facts) -> Iterator[Evidence]:
    if facts.can_check(UNUSED) and (len(facts.used) < len(facts.summary.gpus) or facts.summary.allocation.unseen):
        yield _unused(facts)
    describers = {STARTUP: _startup, HANG: _hang, BETWEEN_RUNS: _between_runs, TAIL: _tail}
    for episode, describe in describers.items():
        gpus = facts.notable(facts.symptoms.lost[episode]) if episode in facts.symptoms.lost else []
        if gpus and (facts.can_check(episode) or episode == HANG):
            yield describe(facts, gpus)
    yield Evidence(PROFILER, "measured", "", "", (PROFILER,), np.inf)


def _plots(facts: Facts, gpus: list[int], metric: str, span: tuple[float, float], reading: str) -> EvidencePlots:
    return EvidencePlots([facts.activity(gpus[:1]), [Line("", metric, gpus[:1])]], facts.around(*span), reading)


def _unused(facts: Facts) -> Evidence:
    summary = facts.summary
    gpus = [position for position, gpu in enumerate(summary.gpus) if gpu.use.unused]
    unseen, told = sum(summary.allocation.unseen.values()), []
    series = [summary.gpus[position].series for position in gpus]
    held = max((each["mem_used_bytes"].peak for each in series if "mem_used_bytes" in each), default=0.0)
    holds_model = held >= 2 * thresholds.MODEL_BYTES
    if gpus:
        most = max((each[facts.basis].mean for each in series if facts.basis in each), default=0.0)
        taken = f", although up to {quantity(held, 'bytes')} of memory was taken" if holds_model else ""
        told.append(sentence(f"{facts.names(gpus)} averaged at most {percent(most)} {facts.basis_title}{taken}"))
    if unseen:
        told.append(
            f"No rank could see {count(unseen, 'allocated GPU')} on {listing(list(summary.allocation.unseen))}."
        )
    # In a job without work, all of the time comes before the first work.
    stall = None if facts.used else main_stall(summary.stalls(STARTUP))
    if stall:
        told.append(f"The host spent the most time {place_of(stall)}.")
    lines = [
        Line(label, facts.basis, members) for label, members in (("unused", gpus), ("used", facts.used)) if members
    ]
    panels = [lines, [line._replace(metric="mem_used_bytes") for line in lines]]
    who = f"{len(gpus) + unseen:,} of {count(summary.allocation.gpus, 'GPU')}"
    has_blips = any(each[facts.basis].peak > thresholds.BLIP for each in series if facts.basis in each)
    reading = f"The unused GPUs stay at zero{', but for a few seconds' if has_blips else ' throughout'}."
    return Evidence(
        UNUSED,
        "measured",
        joined(*told),
        _for_some_unused(facts) if facts.used else _for_all_unused(facts, holds_model, stall),
        (UNUSED,) if gpus else (),
        np.inf,
        gpus=gpus,
        line=stall.site.frame if stall and stall.site else None,
        headline=f"{who if summary.allocation.gpus > 1 else 'The GPU'} did {'next to no' if has_blips else 'no'} work",
        span=facts.whole,
        plots=EvidencePlots(panels, facts.whole, reading) if gpus else None,
    )


def _for_all_unused(facts: Facts, holds_model: bool, stall: Stall | None) -> str:
    check = advice.remedy("no_gpu_used", facts.job)
    if holds_model:
        look = f"Find out what keeps the script {place_of(stall)}." if stall and stall.site else ""
        return joined(look, "If the job is a server, stop it while no requests come.", check)
    stuck = "If the job printed nothing, its ranks may never have found each other."
    return joined(check, stuck if facts.summary.run.ranks_expected > 1 else "", "If it needs no GPU, use CPU nodes.")


def _for_some_unused(facts: Facts) -> str:
    summary, job = facts.summary, facts.job
    used = Counter(summary.gpus[position].host for position in facts.used)
    have = Counter(gpu.host for gpu in summary.gpus) + Counter(summary.allocation.unseen)
    if len(used) < len(have) and all(used[node] == have[node] for node in used):
        fewer = f"ask for --nodes={len(used)}" if job.on_slurm else f"allocate {count(len(used), 'node')}"
        return f"Start workers on every node, or {fewer}."
    fewer = advice.fewer_gpus(job, max(used.values()), len(facts.used), summary.run.ranks_expected)
    use_all = advice.remedy("same_gpu" if job.ranks_per_node >= max(have.values()) else "too_few_ranks", job)
    return f"{use_all} Otherwise {fewer}."


def _startup(facts: Facts, gpus: list[int]) -> Evidence:
    starts = [facts.summary.gpus[position].use.start_s for position in gpus]
    typical, last = float(np.median(starts)), max(starts)
    began = f"{facts.names(gpus)} began sustained work after {duration(typical)} of {duration(facts.whole[1])}"
    if facts.timeline.steady is None:
        began = f"{facts.names(gpus)} did no sustained work in the first {duration(typical)}"
    if last - typical > max(thresholds.NOTABLE * typical, thresholds.LEAST_PAUSE_S):
        began += f", the last one after {duration(last)}"
    stall = main_stall(facts.summary.stalls(STARTUP))
    first_step = "Load the program from a container image or a local disk, and prepare the input in a CPU job first."
    if stall and stall.site and stall.site.frame.own and not stall.site.activity:
        first_step = f"Speed up the code {place_of(stall)}, or run it once in a CPU job and keep its result."
    longer = f"In a run of {about(typical / thresholds.LEAST_LOSS)}, this would take only {thresholds.LEAST_LOSS:.0%}."
    is_short = typical > 2 * thresholds.LEAST_LOSS * facts.whole[1]
    return Evidence(
        STARTUP,
        "measured",
        joined(sentence(began), f"The host spent the most of that time {place_of(stall)}." if stall else ""),
        joined(first_step, advice.remedy("compile_cache", facts.job), longer if is_short else ""),
        (STARTUP,),
        np.inf,
        line=stall.site.frame if stall and stall.site else None,
        span=(0.0, last),
        plots=_plots(facts, gpus, "mem_used_bytes", (0.0, starts[0]), f"Work begins at {duration(starts[0])}."),
    )


def _tail(facts: Facts, gpus: list[int]) -> Evidence:
    summary, end = facts.summary, facts.whole[1]
    stops = [summary.gpus[position].use.stop_s for position in gpus]
    stop = float(np.median(stops))
    later = [position for position in facts.used if summary.gpus[position].use.stop_s > (stop + end) / 2]
    told = [sentence(f"{facts.names(gpus)} did no work in the last {duration(end - stop)} of {duration(end)}")]
    stall = main_stall(summary.stalls(TAIL))
    dependency = " (sbatch --dependency=afterok:JOBID)" if facts.job.on_slurm else ""
    remedy = f"Move the last steps, such as conversion, plots or uploads, to a CPU job{dependency}."
    if stall:
        told.append(f"The host spent the most of that time {place_of(stall)}.")
        remedy = f"Move the code {place_of(stall)} to a CPU job{dependency}."
    elif facts.job.kind == "inference":
        remedy = "Stop the job when the last request is done."
    elif summary.run.origin.format:
        remedy = f"If the logger ran on after the job had ended, leave that time out with --to. {remedy}"
    if later:
        told.append(sentence(f"{facts.names(later)} worked on"))
        remedy = "Spread the last part over all GPUs, or run it as a smaller job of its own."
    filled = _filled_at_the_end(facts, gpus)
    if filled:
        told.append(filled)
        remedy = "Look in the job's log for an out-of-memory error, since the job probably died there."
    return Evidence(
        TAIL,
        "measured",
        joined(*told),
        remedy,
        (TAIL,),
        np.inf,
        line=stall.site.frame if stall and stall.site else None,
        span=(min(stops), end),
        plots=_plots(facts, gpus, "mem_used_bytes", (stops[0], end), f"The last work ends at {duration(stops[0])}."),
    )


def _filled_at_the_end(facts: Facts, gpus: list[int]) -> str:
    """A sentence, if the memory rose to the GPU's size as the work stopped, and was then freed."""
    used, timeline = facts.summary.job_series.memory_bytes, facts.timeline
    size = facts.summary.gpus[gpus[0]].device.mem_total_bytes
    reach = round(thresholds.LASTING_S / timeline.grid.step_s)
    last = float(np.fmax.reduce(used[max(timeline.stop - reach, 0) : timeline.stop + reach], initial=np.nan))
    usual = mean_of(used[timeline.start : timeline.stop])
    if last >= thresholds.NEARLY_FULL * size and last > (1 + thresholds.RARE) * usual and used[-1] < usual / 2:
        filled = f"{quantity(last, 'bytes')} of {quantity(size, 'bytes')}"
        return f"As the work stopped, the memory rose to {filled}, and was then freed."
    return ""


def _between_runs(facts: Facts, gpus: list[int]) -> Evidence:
    starts, stops = facts.timeline.spans_s(BETWEEN_RUNS)
    longest = int(np.argmax(stops - starts))
    return Evidence(
        BETWEEN_RUNS,
        "measured",
        f"The work stopped and its GPU memory was freed {times(len(starts))}, and later it began again. "
        f"The longest gap took {duration(stops[longest] - starts[longest])}, from {duration(starts[longest])} on.",
        "Start each run as soon as the one before it ends, or prepare it while that one still runs. "
        f"To judge one run by itself, analyse it with --from and --to, such as --to {starts[0]:.0f} for the first.",
        (BETWEEN_RUNS,),
        np.inf,
        plots=_plots(facts, gpus, "mem_used_bytes", facts.whole, "Each run takes GPU memory and frees it again."),
    )


def _hang(facts: Facts, gpus: list[int]) -> Evidence:
    summary, run, hang = facts.summary, facts.summary.run, facts.timeline.hang
    assert hang
    span = (hang.start * facts.timeline.grid.step_s, hang.stop * facts.timeline.grid.step_s)
    since, length = duration(span[0]), duration(span[1] - span[0])
    spinning = [position for position in gpus if summary.gpus[position].use.busy_in.get(HANG, 0.0) >= 0.5]
    # The counter that was highest at work shows the fall best.
    counters = sorted(filter(summary.has, TRAFFIC), key=lambda name: np.nan_to_num(facts.mean(name, gpus)))
    witnesses = [*counters[-1:], "power_w"]
    told = [f"From {since} on, the script was blocked for {length}."]
    if spinning:
        told = [sentence(f"from {since} on, {facts.names(spinning)} stayed fully utilised for {length}")]
        told += [_fall_of(name, spinning, span, facts) for name in witnesses]
    if set(run.exit_codes.values()) == {0} and not run.incomplete_ranks:
        told.append("All ranks exited with status 0, so they may have waited for one rank's closing work.")
    stack = None
    if summary.workload:
        told += [left_waiting(summary.stuck) if summary.stuck else "", last_stacks(summary.workload)]
        stack = next(iter(odd_stacks(summary.workload) or summary.workload.last_stacks), None)
    # Spinning until the job is ended from outside leaves no other explanation.
    is_certain = hang.in_script or summary.stuck or run.incomplete_ranks or any(run.exit_codes.values())
    if was_left_running(run) and not gone_ranks(run):
        is_certain = is_certain and span[1] - span[0] > thresholds.LONGEST_SAVE_S
        if not is_certain:
            told.append("One slow call looks the same; if a later `gssr attach` shows this again, it is a hang.")
    return Evidence(
        HANG,
        "measured" if is_certain else "likely",
        joined(*told),
        _for_a_hang(facts),
        (HANG,),
        np.inf,
        line=stack.site.frame if stack else None,
        span=span,
        plots=_plots(facts, spinning or gpus, witnesses[0], span, f"From {since} on, this GPU does no work."),
    )


def _fall_of(name: str, gpus: list[int], span: tuple[float, float], facts: Facts) -> str:
    edges, metric = facts.summary.edges, GPU_METRICS[name]
    series = (facts.summary.gpus[position].series.get(name) for position in gpus)
    within = (edges[:-1] >= span[0]) & (edges[1:] <= span[1])
    now, before = (
        mean_of(np.array([each.bins[within] for each in series if each], float).ravel()),
        facts.mean(name, gpus),
    )
    if now >= 0 and before >= 0:
        return f"{metric.title} fell from {quantity(before, metric.unit)} to {quantity(now, metric.unit)}."
    return f"{metric.title} stayed at {quantity(now, metric.unit)}." if now >= 0 else ""


def _for_a_hang(facts: Facts) -> str:
    summary, job = facts.summary, facts.job
    stacks = summary.workload.last_stacks if summary.workload else []
    if any(stack.site.activity == RENDEZVOUS for stack in stacks):
        return (
            "The ranks never found each other. Check that every rank started, that the world size is the number of "
            "ranks, and that all of them can reach the same MASTER_ADDR and MASTER_PORT."
        )
    blocked = [stack for stack in stacks if stack.site.activity not in WAITING]
    first = stopped_first(summary).rank
    look = f"Read the log of rank {first}, which stopped first."
    if first is None or summary.run.origin.format:
        look = "Read the job's log at that time."
    if gone_ranks(summary.run):
        look = f"{gone_ranks(summary.run)} Look in the job's log for the reason."
    elif summary.stuck:
        look = what_to_do(summary.stuck)
    elif blocked and facts.timeline.hang and facts.timeline.hang.in_script:
        look = f"Find out what blocks the call at {blocked[0].site}."
    if len(facts.used) < 2 and summary.run.ranks_expected < 2:
        return look
    ends_step = "With srun --kill-on-bad-exit=1, the job step ends when a rank dies." if job.on_slurm else ""
    return joined(look, advice.remedy("hang", job), ends_step)
