"""How often the findings are right, on seeded simulated jobs. Run: python -m benchmarks.diagnosis"""

import argparse
import statistics
import sys

from tests.support.jobs import CAUSES, TOLERANCE, false_alarms, healthy_job, mark_faulty


def rate(flags):
    flags = list(flags)
    return f"{sum(flags) / len(flags):6.1%} of {len(flags):<4}" if flags else f"{'-':>6}{'':8}"


def row(name, marks):
    errors = [mark.error for mark in marks]
    flags = [(m.top_is_right, m.top_error <= TOLERANCE, m.error <= TOLERANCE) for m in marks]
    rates = "  ".join(rate(each[column] for each in flags) for column in range(3))
    print(f"{name:<18}{rates}  {100 * statistics.median(errors or [0]):6.1f}  {100 * max(errors or [0]):6.1f}")


def shares(ledger):
    return ", ".join(f"{kind} {share:.2f}" for kind, share in ledger.items() if share >= 0.02)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faulty", type=int, default=600)
    parser.add_argument("--healthy", type=int, default=200)
    parser.add_argument(
        "--first-seed", type=int, default=300_000, help="the rules were tuned on seeds below the default"
    )
    parser.add_argument("--most-gpus", type=int, default=256)
    parser.add_argument("--misses", action="store_true", help="list the jobs that were misjudged")
    options = parser.parse_args()
    marks = [mark_faulty(options.first_seed + n, options.most_gpus) for n in range(options.faulty)]
    alarms = {
        seed: false_alarms(seed, options.most_gpus)
        for seed in range(options.first_seed, options.first_seed + options.healthy)
    }

    print(f"{'Simulated jobs':<18}{'top is right':<16}{'top within 5':<16}{'all within 5':<16}median   worst (points)")
    for kind in CAUSES:
        row(kind, [mark for mark in marks if kind in mark.truth])
    for name, number in (("one cause", 1), ("two causes", 2)):
        row(name, [mark for mark in marks if len(mark.truth) == number])
    for name, sees in (("all metrics", "gpm"), ("counters only", "counters")):
        row(name, [mark for mark in marks if mark.job.recorder.sees == sees])
    row("all", marks)
    print("Stragglers named exactly:", rate(m.names_the_slow for m in marks if m.names_the_slow is not None))
    print("Healthy jobs with a finding that claims a loss:", rate(map(bool, alarms.values())))
    if options.misses:
        for mark in (m for m in marks if not m.top_is_right or m.error > TOLERANCE or m.names_the_slow is False):
            job = mark.job
            print(f"{job.seed}: {job.gpus} GPUs; truth {shares(mark.truth)}; found {shares(mark.ledger)}")
        for seed, kinds in alarms.items():
            if kinds:
                print(f"{seed}: {healthy_job(seed, options.most_gpus)[1]}; found {', '.join(kinds)}")
    right, near = (
        sum(flags) / len(marks) for flags in zip(*((m.top_is_right, m.error <= TOLERANCE) for m in marks), strict=True)
    )
    return 0 if min(right, near) >= 0.95 and sum(map(bool, alarms.values())) <= 0.02 * len(alarms) else 1


if __name__ == "__main__":
    sys.exit(main())
