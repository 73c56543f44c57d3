"""The words that a comparison's outputs share."""

from collections.abc import Callable

from gssr.compare import model
from gssr.compare.intervals import BETWEEN_RUNS, CONFIDENCE, FEWEST_VALUES
from gssr.compare.measures import Side
from gssr.compare.model import FRACTIONS, Comparison, Gate, Measure
from gssr.compare.settings import as_text
from gssr.compare.units import COUNTED
from gssr.diagnosis.kinds import LEDGER_LABELS
from gssr.formatting import (
    NO_VALUE,
    capitalised,
    count,
    duration,
    energy,
    printable,
    quantity,
    sentence,
    shorten,
    shorten_middle,
    step_length,
    three_digits,
)
from gssr.report import labels
from gssr.report.ledger import ledger_parts

_TITLES = {
    **{unit.rate: f"{capitalised(unit.name)} per {unit.period}" for unit in COUNTED},
    **{unit.gpu_hours: f"GPU-hours per {unit.lot_words}" for unit in COUNTED},
    **{unit.energy: f"Energy per {unit.lot_words} (estimate)" for unit in COUNTED},
    model.STEP_TIME: "Step time",
    model.MEDIAN_STEP_TIME: "Median step time",
    model.SCORE: "Score",
    model.MFU_ESTIMATE: "MFU (estimate)",
    model.ENERGY_PER_STEP: "Energy per step (estimate)",
    model.SAME_WORK_TIME: "Time for the same work (estimate)",
    model.RUN_TIME: "Run time",
    model.ALL_GPU_HOURS: "GPU-hours",
    model.ENERGY: "Energy",
    model.RUN_SCORE: "Score",
}
#: How a verdict gives a figure's two values.
_FACTS = {
    **{unit.rate: f"the job processed {{}} {unit.name} per {unit.period} and now processes {{}}" for unit in COUNTED},
    model.STEP_TIME: "a step took {} and now takes {}",
    model.SAME_WORK_TIME: "from start to end, the same work took {} and now takes {}",
    model.RUN_TIME: "the run took {} and now takes {}",
    model.ALL_GPU_HOURS: "it cost {} GPU-hours and now costs {}",
    model.ENERGY: "it used {} and now uses {}",
    model.RUN_SCORE: "its score was {} and is now {}",
}
#: What rises if the candidate is slower.
_TIMES = {
    **{unit.rate: f"the time per {unit.one}" for unit in COUNTED},
    model.STEP_TIME: "the step time",
    model.SAME_WORK_TIME: "the time for the same work, from start to end,",
    model.RUN_TIME: "the run time",
}
_WRITERS: dict[str, Callable[[float], str]] = {
    **dict.fromkeys(FRACTIONS, lambda value: quantity(value, "fraction")),
    **dict.fromkeys((model.ENERGY, *(unit.energy for unit in COUNTED)), energy),
    **dict.fromkeys((model.SAME_WORK_TIME, model.RUN_TIME), duration),
    **dict.fromkeys((model.STEP_TIME, model.MEDIAN_STEP_TIME), step_length),
    model.ENERGY_PER_STEP: lambda j: f"{three_digits(j / 1000)} kJ" if j >= 1000 else f"{three_digits(j)} J",
}
#: A busier GPU is not a better job.
_DIRECTIONS = {model.BETTER: "higher", model.WORSE: "lower"}
_COUNT_THE_WORK = "To compare work per time, record with --python, or call gssr.step(samples=…) in the training loop."
_MOST_SETTINGS = 12
METHOD = (
    "A change is clear if its interval does not include 0. The intervals come from the slow swings within each run. "
    f"They are widened by {BETWEEN_RUNS:.1%}, because two runs of the same job can differ by that much."
)
LEDGER_SCOPE = "The ledgers cover the whole runs, start-up included, and have no intervals."


def heading(comparison: Comparison) -> str:
    baseline, candidate = (shorten(labels.title(side.result.run), 45) for side in comparison.sides.values())
    return f"{baseline} → {candidate}"


def about(side: Side) -> str:
    run = side.result.run
    text = f"{shorten(labels.title(run), 100)} ({labels.identity(run)})"
    text += f" on {count(side.result.summary.allocation.gpus, 'GPU')} for {duration(run.duration_s)}."
    if side.steady and side.result.summary.timeline.steady:
        text += f" Its steady state has {duration(side.window[1] - side.window[0])}"
        text += f" and {count(side.step_count, 'step')}." if side.steps else "."
    return text


def verdict(comparison: Comparison) -> str:
    deciding = comparison.deciding
    if deciding.change is None:
        obstacle = comparison.obstacle or "a run has no length"
        return f"Cannot tell: the runs share no measure of work, and {obstacle}."
    if deciding.interval is None:
        return (
            f"Cannot tell: {_facts(deciding)}, but a run is too short to show that this is more than chance. "
            f"Each needs {FEWEST_VALUES} steps or more in its steady state."
        )
    if comparison.contradicting:
        others = "; ".join(map(_facts, comparison.contradicting))
        return f"Cannot tell: {_facts(deciding)}, but {others}. The runs share no measure of work that could decide."
    sentences = [f"{deciding.verdict.capitalize()}: {_facts_with_interval(deciding)}."]
    for other in comparison.speeds:
        if other is not deciding:
            scope = "in the steady state, " if other is comparison.pace else ""
            sentences.append(sentence(f"{scope}{_facts(other)} ({_change(other)})"))
    if comparison.pace is None:
        sentences.append("This assumes that both runs did the same work.")
    elif comparison.pace.name in model.RATES:
        cost = comparison.measures[model.RATES[comparison.pace.name].gpu_hours]
        if cost.clear and cost.verdict != comparison.pace.verdict:
            sentences.append(f"But the same work now costs {_more_or_less(cost)} GPU-hours.")
    return " ".join(sentences)


def _facts(measure: Measure) -> str:
    return _FACTS[measure.name].format(_value(measure, measure.baseline), _value(measure, measure.candidate))


def _facts_with_interval(measure: Measure) -> str:
    return f"{_facts(measure)} ({_change(measure)}; {CONFIDENCE:.0%} interval {_interval(measure)})"


def _more_or_less(measure: Measure) -> str:
    change = measure.change or 0.0
    return f"{change:.0%} more" if change > 0 else f"{-change:.0%} fewer"


def gate(comparison: Comparison, outcome: Gate) -> str:
    if outcome.failed is None:
        return f"Not judged: {why_not_judged(comparison, outcome)}"
    if outcome.failed:
        return f"Failed: {why_failed(outcome)}"
    most = outcome.measure.slower_by_at_most or 0.0
    if most <= 0:
        return "Passed: the candidate is not slower."
    return f"Passed: {_TIMES[outcome.measure.name]} rose by at most {most:.1%}, within {_limit(outcome)}."


def why_failed(outcome: Gate) -> str:
    return f"{_TIMES[outcome.measure.name]} rose by {outcome.measure.slower_by:.1%}, more than {_limit(outcome)}."


def why_not_judged(comparison: Comparison, outcome: Gate) -> str:
    if comparison.new_bad_end:
        return _bad_end(comparison)
    if comparison.obstacle:
        return f"the runs share no measure of work, and {comparison.obstacle}. {_COUNT_THE_WORK}"
    most = outcome.measure.slower_by_at_most
    if most is None:
        return f"a run is too short. Each needs {FEWEST_VALUES} steps or more in its steady state."
    if most <= outcome.limit:
        return (
            "the runs are about as long, as they would be if the clock ended them, "
            f"and their scores do not show that they did the same work. {_COUNT_THE_WORK}"
        )
    text = f"{_TIMES[outcome.measure.name]} may have risen by up to {most:.1%}, more than {_limit(outcome)}."
    if outcome.limit <= BETWEEN_RUNS:
        return f"{text} Two runs of the same job can differ by {BETWEEN_RUNS:.1%}, so choose a higher limit."
    return f"{text} Longer runs tell more."


def _limit(outcome: Gate) -> str:
    return f"the limit of {100 * outcome.limit:g}%"


def _bad_end(comparison: Comparison) -> str:
    return (
        f"the candidate ended badly ({comparison.new_bad_end}), so it may have done only a part of the work. "
        "`gssr analyze` shows what happened."
    )


def setting_rows(comparison: Comparison) -> list[list[str]]:
    """The name and both values, of as many as a page can show."""
    return [
        [shorten_middle(printable(text), 70) for text in (each.name, as_text(each.baseline), as_text(each.candidate))]
        for each in comparison.settings[:_MOST_SETTINGS]
    ]


def more_settings(comparison: Comparison) -> str:
    left_out = len(comparison.settings) - _MOST_SETTINGS
    return f"--json lists {count(left_out, 'more setting')}." if left_out > 0 else ""


def measure_tables(comparison: Comparison) -> list[list[list[str]]]:
    """Those of the steady state and of the whole runs, each with a header."""
    tables: dict[str, list[list[str]]] = {}
    for measure in comparison.measures.values():
        is_steady = comparison.baseline.steady and measure.name not in model.OF_WHOLE_RUNS
        is_repeat = measure.name == model.SCORE and not is_steady
        if not is_repeat and (measure.baseline, measure.candidate) != (None, None):
            tables.setdefault("Steady state" if is_steady else "Whole runs", []).append(_row(comparison, measure))
    heads = ["Baseline", "Candidate", "Change", f"{CONFIDENCE:.0%} interval", ""]
    return [[[scope, *heads], *rows] for scope, rows in tables.items()]


def _row(comparison: Comparison, measure: Measure) -> list[str]:
    title, outcome = _TITLES[measure.name], measure.verdict
    if measure.name in (model.SCORE, model.RUN_SCORE) and comparison.basis != "sm_active":
        title += " (at most)"
    if measure.name in FRACTIONS:
        outcome = _DIRECTIONS.get(outcome, outcome)
    if not measure.comparable:
        outcome = "not compared"
    values = (_value(measure, measure.baseline), _value(measure, measure.candidate))
    return [title, *values, _change(measure), _interval(measure), outcome]


def ledger_rows(comparison: Comparison) -> dict[str, list[str]]:
    """By kind, under a header. Empty if no run has a ledger."""
    results = [side.result for side in comparison.sides.values()]
    scores = [result.summary.score for result in results]
    ledgers = [result.diagnosis.ledger for result in results]
    if not any(ledgers):
        return {}
    is_upper_bound = any(score and score.is_upper_bound for score in scores)
    same_basis = len({score.basis if score else None for score in scores}) == 1
    largest = {kind: max(ledger.get(kind, 0.0) for ledger in ledgers) for kind in LEDGER_LABELS}
    likely = {kind: how for result in results for kind, how in result.diagnosis.confidence.items() if how == "likely"}
    rows = {"": ["Ledger", "Baseline", "Candidate", "Change"]}
    for kind, (name, *_) in ledger_parts(largest, is_upper_bound, likely).items():
        shares = [ledger.get(kind, 0.0) if ledger else None for ledger in ledgers]
        change = f"{_signed(ledgers[1].get(kind, 0.0) - ledgers[0].get(kind, 0.0))} points"
        rows[kind] = [name, *(quantity(share, "fraction") for share in shares), change if same_basis else NO_VALUE]
    return rows


def _value(measure: Measure, value: float | None) -> str:
    return NO_VALUE if value is None else _WRITERS.get(measure.name, three_digits)(value)


def _signed(fraction: float) -> str:
    return f"{100 * fraction:+.1f}" if round(100 * fraction, 1) else "0.0"


def _change(measure: Measure) -> str:
    if measure.change is None:
        return NO_VALUE
    return _signed(measure.change) + (" points" if measure.name in FRACTIONS else "%")


def _interval(measure: Measure) -> str:
    if measure.interval is None:
        return NO_VALUE
    unit = "" if measure.name in FRACTIONS else "%"
    return " to ".join(_signed(bound) + unit for bound in measure.interval)
