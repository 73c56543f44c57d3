"""A simulated job's run files as they stand in mid-run, written by the real writer."""

import os
import shutil
import time
from dataclasses import asdict, replace

from gssr.simulate.record import Simulation
from gssr.simulate.scenarios import scenario
from gssr.store.append import RunFileWriter, new_path

_TABLES = ("gpu", "host", "processes")


class Replay:
    """The job is `age_s` old. Each rank's file is a copy of its writer's, as a reader on another node sees it."""

    def __init__(self, folder, job, age_s, **header):
        job = scenario(*job) if isinstance(job, tuple) else job
        self._ranks, self.paths, self._written = [], [], {}
        self.start = time.time() - age_s
        for recording in Simulation(job, self.start).recordings():
            path = new_path(folder, recording.header)
            writer = RunFileWriter(path.with_name(f".{path.name}"), replace(recording.header, **header))
            writer.add("devices", {"time": 1e-3, **asdict(recording.devices[0])})
            self._ranks.append((writer, recording.events, recording.read(*_TABLES)))
            self.paths.append(path)
        self.advance(age_s)

    def advance(self, to_s, ranks=None):
        for rank in range(len(self.paths)) if ranks is None else ranks:
            (writer, events, tables), since = self._ranks[rank], self._written.get(rank, 0.0)
            for name, rows in zip(_TABLES, tables, strict=True):
                rows = rows[(rows["time"] > since) & (rows["time"] <= to_s)]
                writer.extend(name, rows[rows["time"].argsort(kind="stable")])
            for event in (event for event in events if since < event.time <= to_s):
                writer.add("events", {name: getattr(event, name) for name in ("time", "kind", "subject", "code")})
            self._written[rank] = to_s
            self.publish(rank)

    def add(self, rank, table, **row):
        self._ranks[rank][0].add(table, row)

    def publish(self, rank):
        self._ranks[rank][0].flush()
        path = self.paths[rank]
        shutil.copyfile(path.with_name(f".{path.name}"), draft := path.with_name(".draft"))
        # From the future, so that it counts as fresh however long a loaded machine takes to look.
        os.utime(draft, (time.time() + 600,) * 2)
        draft.replace(path)

    def age(self, seconds, ranks=None):
        """As if those ranks had last written that long ago."""
        for rank in range(len(self.paths)) if ranks is None else ranks:
            os.utime(self.paths[rank], (time.time() - seconds,) * 2)
