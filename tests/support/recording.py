"""Watching and ending a recording that is under way."""

import time

import numpy as np

from tests.support.command import table

#: How long after the job gssr may exit, whatever hangs.
EXIT_S = 3


def finish_promptly(shell, process):
    asked = time.monotonic()
    done = shell.finish(process)
    assert time.monotonic() - asked < EXIT_S
    return done


def wait_for_event(shell, kind, count=1):
    """Gives its time."""
    shell.wait_for_rows(lambda rows: (rows["kind"] == kind).sum() >= count, name="events")
    events = table(shell.files()[0], "events")
    return events["time"][events["kind"] == kind][count - 1]


def last_readings(shell, metric):
    """By GPU index, when `metric` was last read."""
    rows, devices = (table(shell.files()[0], name) for name in ("gpu", "devices"))
    rows = rows[~np.isnan(rows[metric])]
    return {int(d["index"]): rows["time"][rows["device"] == d["device"]].max(initial=0) for d in devices}
