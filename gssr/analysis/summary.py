"""One run's summary, put together from its nodes'."""

import math
import re

import numpy as np

from gssr.analysis.allocation import all_ranks_found, find_allocation
from gssr.analysis.group import summarise_group
from gssr.analysis.notes import write_notes
from gssr.analysis.result import Occurrence, Run, gpu_label
from gssr.analysis.runs import RunFiles
from gssr.analysis.score import find_score
from gssr.analysis.tracks import Floats
from gssr.analysis.wording import signal_name
from gssr.errors import UnreadableFile
from gssr.store.recording import Event, Origin
from gssr.store.schema import Kind

#: About one per point of a plot's width.
_MOST_BINS = 400


class DamagedSamples(Exception):
    """Some files opened and then failed, so the run has to be put together again without them."""

    def __init__(self, errors: list[UnreadableFile]) -> None:
        self.errors = errors


def summarise(files: RunFiles) -> Run:
    edges = _grid(files.duration_s, min(file.header.period_s for file in files.files))
    groups = [summarise_group(group, files, edges, all_ranks_found(files, group)) for group in files.groups()]
    if errors := [error for group in groups for error in group.errors]:
        raise DamagedSamples(errors)
    ranked = files.rank_of.items()
    gpus = [gpu for group in groups for gpu in group.gpus]
    run = Run(
        header=files.files[0].header,
        origin=_origin(files),
        paths=[file.path for file in files.files],
        start_unix_s=files.start,
        duration_s=files.duration_s,
        edges=edges,
        ranks_expected=files.expected,
        missing_ranks=files.missing_ranks(),
        incomplete_ranks=[rank for file, rank in ranked if not file.closed],
        growing_ranks=[rank for file, rank in ranked if file.may_be_growing(files.start + files.duration_s)],
        rank_ends={rank: file.end - files.start for file, rank in ranked},
        exit_codes={rank: event.code for file, rank in ranked if (event := file.first(Kind.EXIT))},
        nodes=sorted({file.header.placement.node for file in files.files}, key=_natural),
        gpus=sorted(gpus, key=lambda g: (_natural(g.host), g.device.index, g.device.mig_instance, g.recorded_by)),
        allocation=find_allocation(files),
        rank_series={rank: series for group in groups for rank, series in group.rank_series.items()},
        node_series={node: series for group in groups for node, series in group.node_series.items()},
        occurrences=_occurrences(files),
    )
    run.score = find_score(run)
    run.notes = write_notes(run)
    return run


def _origin(files: RunFiles) -> Origin:
    origins = [file.origin for file in files.files]
    return Origin(
        format=origins[0].format,
        notes=tuple(dict.fromkeys(note for origin in origins for note in origin.notes)),
        dated=all(origin.dated for origin in origins),
        cut_before=any(origin.cut_before for origin in origins),
        cut_after=any(origin.cut_after for origin in origins),
    )


def _grid(duration_s: float, period_s: float) -> Floats:
    bins = max(1, math.floor(min(duration_s / period_s + 0.5, _MOST_BINS)))
    return np.linspace(0.0, max(duration_s, 1e-3), bins + 1)


def _natural(name: str) -> list[str | int]:
    """Puts n2 before n10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def _occurrences(files: RunFiles) -> list[Occurrence]:
    """The same event in many ranks' files, or on many GPUs, is told once."""
    merged: dict[tuple[str, str, str], tuple[float, dict[str, None]]] = {}
    for file, rank in files.rank_of.items():
        node = file.header.placement.node
        for event in file.events:
            if event.kind in (Kind.GPUS_SEEN, Kind.EXIT, Kind.CLOSED):
                continue
            place = f"rank {rank}" if event.kind in (Kind.SIGNAL, Kind.MAX_RUNTIME) else node
            key, time_s = (event.kind, event.subject, _text(event)), file.start - files.start + event.time
            first, places = merged.get(key, (time_s, {}))
            places[gpu_label(node, event.device) if event.device else place] = None
            merged[key] = (min(first, time_s), places)
    found = [Occurrence(time_s, *key, sorted(places, key=_natural)) for key, (time_s, places) in merged.items()]
    return sorted(found, key=lambda occurrence: occurrence.time_s)


def _text(event: Event) -> str:
    return signal_name(event.code) if event.kind == Kind.SIGNAL else event.text
