"""Watching and ending a recording that is under way."""

import time

import numpy as np

from tests.support.command import table

#: How long after the job gssr may exit, whatever hangs.
EXIT_S = 3


def finish_promptly(shell, process):
    asked = time.monotonic()
    done = shell.finish(process)
    took_s = time.monotonic() - asked
    assert took_s < EXIT_S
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


def assert_no_gap(shell, longest_s=1.0):
    """From each GPU's first sample to the job's end. Coverage would also count a start that load has delayed."""
    for path in shell.files():
        rows, events = table(path, "gpu"), table(path, "events")
        (ended,) = events["time"][events["kind"] == b"exit"]
        assert len(rows)
        for device in set(rows["device"]):
            assert np.diff(rows["time"][rows["device"] == device], append=ended).max() < longest_s


def wait_past(shell, moment, name="gpu"):
    """Until the file has a sample from after that time of its own."""
    shell.wait_for_rows(lambda rows: rows["time"] > moment, name=name)


def noted(run, text):
    return any(text in note for note in run["notes"])


def notes_on_readings(run):
    """Without those that a slow start alone brings about."""
    return [note for note in run["notes"] if not any(word in note for word in ("accounted for", "few samples"))]
