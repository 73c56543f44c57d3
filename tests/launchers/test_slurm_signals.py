"""Slurm signals every process of a step, and a second signal can ruin a checkpoint."""

from pathlib import Path

JOB = f"gssr profile -t 200 -- python {Path(__file__).parents[1] / 'support' / 'count_signals.py'}"


def await_(signal):
    return f"until grep -qs {signal} signals0 && grep -qs {signal} signals1; do sleep 0.1; done; sleep 1"


def received(shell):
    return [(shell.folder / f"signals{rank}").read_text().split() for rank in (0, 1)]


def test_scancel(slurm, shell):
    slurm(
        f"""
        srun -N2 --gpus-per-node=1 {JOB} &
        until [ -e signals0 -a -e signals1 ]; do sleep 0.1; done
        scancel --signal=USR1 1; {await_("USR1")}
        scancel 1; {await_("TERM")}
        touch done; wait
        """
    )
    assert received(shell) == [["SIGUSR1", "SIGTERM"]] * 2
    run = shell.only_run()
    term = next(event for event in run["events"] if event["text"] == "SIGTERM")
    assert (run["ranks"]["incomplete"], run["exit_codes"]) == (0, {"0": 0, "1": 0})
    assert run["duration_s"] > term["time_s"] + 0.8
    assert run["coverage"] > 0.8


def test_warning_before_the_time_limit_and_the_limit_itself(slurm, shell):
    # Slurm checks time limits every 30 s, so both signals are made due at the first check after the start.
    slurm(
        f"""
        srun -N2 --gpus-per-node=1 --time=1 --signal=USR1@60 {JOB} &
        {await_("USR1")}
        scontrol update JobId=1 EndTime=now+1; {await_("TERM")}
        touch done; wait
        """
    )
    assert received(shell) == [["SIGUSR1", "SIGTERM"]] * 2
    assert shell.only_run()["ranks"] == {"expected": 2, "found": 2, "incomplete": 0}
