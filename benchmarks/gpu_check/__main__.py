"""Checks gssr on the first visible GPU, in under five minutes, and writes gpu-check-TIME.json.

Exits with 0 if nothing failed, 1 if something did, 2 if the check cannot start, and 3 after a rehearsal.
"""

import argparse
import json
import platform
import sys
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from benchmarks.gpu_check.machine import Stopped, find
from gssr import __version__

_PARTS = ("idle", "tiny", "copy", "fp32", "starved", "bf16", "overhead")
#: Findings need 20 samples.
_SECONDS = 14.0
_BUDGET_S = 270
_REHEARSAL = "REHEARSAL: the workloads ran on the CPU, so these results say nothing about gssr on a GPU."
_STATUS = {"passed": 0, "passed in part": 0, "failed": 1, "rehearsal": 3}


def _options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS, help="run these parts alone")
    parser.add_argument("--rehearse", type=float, metavar="SECONDS", help="test the check: short workloads on the CPU")
    options = parser.parse_args()
    if options.rehearse is not None and not 0.1 <= options.rehearse <= 60:
        parser.error("--rehearse takes 0.1 to 60 seconds")
    return options


def _check(options, began):
    rehearsal = options.rehearse is not None
    machine = find(rehearsal)
    # These need the libraries that `find` has just looked for.
    from benchmarks.gpu_check import judge, measure

    name = f"gpu-check-{'rehearsal-' * rehearsal}{time.strftime('%Y%m%d-%H%M%S')}"
    folder, seconds = Path("profile_out", name), options.rehearse or _SECONDS
    results, checks, evidence = Path(f"{name}.json"), [], {}
    results.touch(exist_ok=False)
    print(_REHEARSAL if rehearsal else f"Checking gssr on {machine.name}. {machine.doctor['verdict']}", flush=True)
    for part in _PARTS:
        try:
            if part not in options.only:
                new = [judge.Check(part, "all", judge.NOT_CHECKED, "left out by --only")]
            elif part == "overhead":
                evidence[part] = measure.time_pairs(machine, seconds / 7, folder / part, began + _BUDGET_S)
                new = [judge.judge_overhead(*each) for each in evidence[part].items()]
            else:
                evidence[part] = measure.observe(machine, part, seconds, folder / part)
                new = judge.judge_workload(part, evidence[part])
        except Stopped as error:
            new = [judge.Check(part, "run", judge.FAILED, str(error))]
        except KeyboardInterrupt:
            checks.append(judge.Check(part, "run", judge.FAILED, "interrupted"))
            break
        for check in new:
            print(f"{check.outcome:<12}{check.workload:<9}{check.subject}: {check.detail}", flush=True)
        checks += new
    verdict = judge.verdict(checks, rehearsal)
    document = {
        "verdict": verdict,
        "note": _REHEARSAL if rehearsal else None,
        "gssr": __version__,
        "python": platform.python_version(),
        "architecture": platform.machine(),
        "duration_s": round(time.monotonic() - began, 1),
        "machine": asdict(machine),
        "checks": [asdict(check) for check in checks],
        "evidence": evidence,
    }
    results.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n")
    counts = ", ".join(f"{count} {outcome}" for outcome, count in Counter(check.outcome for check in checks).items())
    print(f"{_REHEARSAL if rehearsal else f'Verdict: {verdict}.'} {counts}.\nResults: {results}\nRecordings: {folder}")
    return _STATUS[verdict]


def main():
    try:
        return _check(_options(), time.monotonic())
    except Stopped as error:
        print(f"gpu-check: {error}", file=sys.stderr)
    except OSError as error:
        print(f"gpu-check: {error}\nRun it in a folder that can be written.", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 2


sys.exit(main())
