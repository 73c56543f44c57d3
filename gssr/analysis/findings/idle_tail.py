"""From the last work to the end."""

import statistics

from gssr.analysis.finding import Finding, Line, Proof
from gssr.analysis.findings.case import Case, Unchecked
from gssr.analysis.wording import duration, sentence

#: Another GPU worked on if it stopped later by this share of the tail.
_WORKED_ON = 0.5


def find(case: Case) -> Finding | None:
    case.need_activity()
    run = case.run
    if run.origin.cut_after or run.growing_ranks:
        raise Unchecked("the end of the run")
    if not (gpus := case.charge_episode("idle_tail")):
        return None
    stops = [run.gpus[position].use.stop_s for position in gpus]
    stop = statistics.median(stops)
    tail_s = run.duration_s - stop
    later = [position for position in case.used if run.gpus[position].use.stop_s > stop + _WORKED_ON * tail_s]
    evidence = sentence(f"{case.names(gpus)} did no work in the last {duration(tail_s)} of {duration(run.duration_s)}")
    if later:
        evidence += " " + sentence(f"{case.names(later)} worked on")
        advice = "Spread the last part over all GPUs, or run it as a smaller job of its own."
        second = [Line("worked on", case.basis, later), Line("done", case.basis, gpus)]
    else:
        job = run.header.placement.job if case.job.on_slurm else None
        advice = (
            "Move what follows the last step, such as conversion, plots or uploads, to a CPU job"
            f"{' (sbatch --dependency=afterok:JOBID)' * bool(job)}. If nothing follows, see what keeps it from exiting."
        )
        second = [Line("", "mem_used_bytes", gpus[:1])]
    return Finding(
        "idle_tail",
        "GPUs sat idle after their last work",
        evidence,
        advice,
        gpus,
        (min(stops), run.duration_s),
        Proof(
            [case.activity(gpus[:1]), second], case.around(stops[0], run.duration_s), "Activity ends; the job does not."
        ),
    )
