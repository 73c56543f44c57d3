"""Run files with chosen values, written by the real writer, for runs too long or large to record in a test."""

import numpy as np

from gssr.store.append import RunFileWriter, new_path
from gssr.store.header import Header, Placement
from gssr.store.schema import SOURCES, TABLES, blank

START = 1_800_000_000.0
LIMITS = {"mem_total_bytes": 80 * 2**30, "power_limit_w": 700, "max_sm_clock_mhz": 2000}


def rows_of(table, times, period, values):
    rows = np.empty(len(times), [(column.name, column.dtype) for column in TABLES[table]])
    for column in TABLES[table]:
        rows[column.name] = blank(column.dtype)
    rows["time"], rows["interval_s"], rows["whole"] = times, period, 1
    for name, value in values.items():
        rows[name] = value(times) if callable(value) else value
    return rows


def write_rank(
    folder,
    gpus,
    seconds=10.0,
    start=0.0,
    period=0.5,
    exit_code=0,
    host=None,
    events=(),
    header=None,
    script=(),
    **place,
):
    """`gpus` maps an index to metrics, each a number or a function of the time since the rank's start.

    Beside metrics a GPU may have `period` and `times`. With no `exit_code` the file has no end.
    `script` holds rows of `values` and `spans`.
    """
    placement = Placement(**{"node": "n1", "launcher": "slurm", "job": "7", "step": "0", "rank": 0, **place})
    details = {"command": ["python", "train.py"], "gssr_version": "1.0.0", **(header or {})}
    full_header = Header(placement, START + start, period, **details)
    writer = RunFileWriter(path := new_path(folder, full_header), full_header)
    source = "simulate" if full_header.requested_source == "simulate" else "gpm"
    parts = []
    for number, (index, metrics) in enumerate(gpus.items()):
        values = dict(metrics)
        its_period = values.pop("period", period)
        times = np.asarray(values.pop("times", np.arange(1, int(seconds / its_period + 1e-9) + 1) * its_period))
        device = {
            "uuid": f"GPU-{placement.node}-{index}",
            "index": index,
            "name": values.pop("name", "Test GPU"),
            "own": its_period == period,
        }
        writer.add("devices", {"time": 0.01, **LIMITS, **device})
        parts.append(
            rows_of("gpu", times, its_period, values | {"device": number, "source": SOURCES.index(source) + 1})
        )
    if parts:
        rows = np.concatenate(parts)
        writer.extend("gpu", rows[np.argsort(rows["time"], kind="stable")])
    writer.extend("host", rows_of("host", np.arange(1, int(seconds / period) + 1) * period, period, host or {}))
    for row in script:
        writer.add("values" if "value" in row else "spans", {"pid": 9, "worker_rank": placement.rank or 0, **row})
    ending = [] if exit_code is None else [{"kind": "exit", "code": exit_code}, {"kind": "closed"}]
    for event in [{"time": 0.01, "kind": "gpus_seen", "code": len(gpus)}, *events, *ending]:
        writer.add("events", {"time": seconds, **event})
    writer.close()
    return path
