"""Notes on the counters and samples that the score rests on."""

from collections.abc import Iterator

from gssr.analysis.model import Summary
from gssr.diagnosis.hidden_stalls import hidden_stalls
from gssr.formatting import duration, listing, percent, sentence
from gssr.note import Note
from gssr.store.schema import Kind
from gssr.store.sources import BASE

_FULL = 0.9
_FEW_SAMPLES = 5
#: False zeros, and spinning, are worth a note from this share of the time.
_WORTH_A_NOTE = 0.02


def counter_notes(summary: Summary) -> Iterator[Note]:
    """Where the score lacks SM counters, or they cannot be trusted."""
    if not summary.gpus:
        return
    score = summary.score
    broken = [gpu.label for gpu in summary.gpus if gpu.false_zeros_s > _WORTH_A_NOTE * gpu.recorded_s]
    if broken:
        yield Note(
            "false_zeros",
            f"The SM counters of {listing(broken)} read 0 while other readings show work, so they were switched off "
            "or broken. gssr left those readings out, and used utilisation for that time.",
        )
    if score is None or score.is_upper_bound:
        yield Note("no_sm_counters", _without_counters(summary, bool(broken)))
        if score and score.measured < _FULL:
            text = f"Utilisation was read for only {percent(score.measured)} of the recorded time"
            yield Note("partial_utilisation", f"{text}; the score rests on that part.")
        spinning_s = -sum(gpu.use.correction[0] * gpu.recorded_s for gpu in summary.gpus)
        if spinning_s > _WORTH_A_NOTE * summary.accounted_s:
            yield Note(
                "spinning",
                f"For {percent(spinning_s / summary.accounted_s)} of the GPU time, utilisation was full while power "
                "or memory traffic shows that the GPUs only waited. The score does not count that time as work.",
            )
    elif score.measured < _FULL and (1 - score.measured) * summary.recorded_s > len(summary.gpus):
        rest = "for the rest it is an estimate from utilisation" if broken else "the score rests on that part"
        yield Note("partial_sm_counters", f"SM counters cover {percent(score.measured)} of the recorded time; {rest}.")


def _without_counters(summary: Summary, broken: bool) -> str:
    events = (event for event in summary.run.events if event.kind == Kind.SOURCE_OFF and event.subject != BASE.name)
    reasons = [f"{event.subject.upper()}: {event.text}" for event in events]
    if summary.run.header.requested_source == BASE.name:
        reasons = [f"--source {BASE.name} leaves them out"]
    lack = "No SM counters were recorded"
    if broken or summary.mean("sm_active") is not None:
        lack = "SM counters cover too little of the run"
    if not summary.score:
        lack += ", and no utilisation, so there is no score"
    return " ".join([f"{lack}.", *map(sentence, reasons[:3])])


def sample_notes(summary: Summary) -> Iterator[Note]:
    if summary.gpus and max(gpu.samples for gpu in summary.gpus) < _FEW_SAMPLES and not summary.run.origin.format:
        yield Note("few_samples", "The run has very few samples. For a short job, sample faster with -t 100.")


def stall_notes(summary: Summary) -> Iterator[Note]:
    for stall in hidden_stalls(summary)[:1]:
        where = f"{duration(stall.length_s)} on {summary.gpus[stall.gpu].label} at {duration(stall.start_s)}"
        yield Note(
            "hidden_stall", f"Some stalls are too short to show in the plots. The longest took {where}.", minor=True
        )
