"""A run: the files of one job step or launch, and all that is known of it without reading a sample."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from gssr.formatting import natural
from gssr.runs.events import RunEvent, merge_events
from gssr.store.header import Header
from gssr.store.runfile import Origin, RunFile
from gssr.store.schema import Kind


@dataclass(frozen=True, eq=False)
class Run:
    """Times are seconds from the run's start."""

    #: Each file's rank, the lowest first.
    rank_of: dict[RunFile, int]
    #: False where only --run-id ties the files together, so that gssr numbers the ranks.
    numbered_by_launcher: bool
    #: Files of other runs in the same step at the same time, as from `gssr profile a & gssr profile b`.
    neighbours: list[RunFile]
    #: Whether the user chose some of its GPUs with --gpus.
    gpus_picked: bool = False
    #: Whether the job was started again after this run, as the inputs show.
    requeued: bool = False
    #: The nodes on which any step of its job was recorded; empty if that is not known.
    job_nodes: frozenset[str] = frozenset()
    #: The job's own logs, where they were named as inputs.
    logs: tuple[RunFile, ...] = ()

    @classmethod
    def of(cls, files: list[RunFile], neighbours: list[RunFile]) -> "Run":
        ranks = [file.header.placement.rank for file in files]
        if None in ranks or len(set(ranks)) < len(ranks):
            return cls({file: rank for rank, file in enumerate(files)}, False, neighbours)
        ranked = [(file, file.header.placement.rank or 0) for file in files]
        return cls(dict(sorted(ranked, key=lambda pair: pair[1])), True, neighbours)

    def with_files(self, files: list[RunFile]) -> "Run":
        ranked = Run.of(files, self.neighbours)
        return replace(self, rank_of=ranked.rank_of, numbered_by_launcher=ranked.numbered_by_launcher)

    @cached_property
    def files(self) -> list[RunFile]:
        return list(self.rank_of)

    @property
    def header(self) -> Header:
        """That of the lowest rank."""
        return self.files[0].header

    @property
    def job_id(self) -> str | None:
        """The job as Slurm calls it, such as 4700_11 for a task of an array."""
        place = self.header.placement
        if place.array_job and place.array_task:
            return f"{place.array_job}_{place.array_task}"
        return place.job

    @property
    def job_key(self) -> str | None:
        """Is the same for all steps and restarts of one job, and for no other job."""
        return job_key(self.header)

    @cached_property
    def paths(self) -> list[Path]:
        return [file.path for file in self.files]

    @cached_property
    def origin(self) -> Origin:
        origins = [file.origin for file in self.files]
        return Origin(
            format=origins[0].format,
            notes=tuple(dict.fromkeys(note for origin in origins for note in origin.notes)),
            dated=all(origin.dated for origin in origins),
            cut_before=any(origin.cut_before for origin in origins),
            cut_after=any(origin.cut_after for origin in origins),
            whole_node=all(origin.whole_node for origin in origins),
        )

    @cached_property
    def start(self) -> float:
        """In Unix seconds."""
        return min(file.start for file in self.files)

    @cached_property
    def duration_s(self) -> float:
        return max(file.end for file in self.files) - self.start

    @cached_property
    def ranks_expected(self) -> int:
        places = [file.header.placement for file in self.files]
        if self.origin.whole_node:
            return max(len(places), *(place.nodes or 0 for place in places))
        sizes = [place.size or 0 for place in places] if self.numbered_by_launcher else []
        return max([*sizes, max(self.rank_of.values()) + 1])

    @cached_property
    def missing_ranks(self) -> list[range]:
        if self.origin.whole_node:
            # Each file covers a node, so the ranks in between are not missing.
            return []
        edges = [-1, *self.rank_of.values(), self.ranks_expected]
        return [range(low + 1, high) for low, high in pairwise(edges) if high > low + 1]

    @cached_property
    def incomplete_ranks(self) -> list[int]:
        """Those whose file was not closed."""
        return [rank for file, rank in self.rank_of.items() if not file.closed]

    @cached_property
    def growing_ranks(self) -> list[int]:
        """The incomplete ranks that may still be running."""
        return [rank for file, rank in self.rank_of.items() if file.may_be_growing(self.start + self.duration_s)]

    @cached_property
    def rank_ends(self) -> dict[int, float]:
        """When each rank's recording ended."""
        return {rank: file.end - self.start for file, rank in self.rank_of.items()}

    @cached_property
    def exit_codes(self) -> dict[int, int]:
        exits = {rank: file.first(Kind.EXIT) for file, rank in self.rank_of.items()}
        return {rank: event.code for rank, event in exits.items() if event}

    @cached_property
    def rank_nodes(self) -> dict[int, str]:
        return {rank: file.header.placement.node for file, rank in self.rank_of.items()}

    @cached_property
    def nodes(self) -> list[str]:
        return sorted(set(self.rank_nodes.values()), key=natural)

    @cached_property
    def cpus_per_rank(self) -> float:
        """A rank's share of the job's CPUs on a node, or infinity. Unbound ranks each seem to be allowed them all."""
        place = self.header.placement
        allocated = place.allocation.get("SLURM_CPUS_ON_NODE", "")[:7]
        on_node = (allocated.isdecimal() and int(allocated)) or place.node_cpus or math.inf
        return on_node / max(Counter(self.rank_nodes.values()).values())

    @cached_property
    def events(self) -> list[RunEvent]:
        return merge_events(self.rank_of, self.start)

    def groups(self) -> list[list[RunFile]]:
        """Sets of files that share no node and no GPU with each other, and so can be read apart."""
        files_with: dict[str, list[RunFile]] = {}
        for file in self.files:
            for key in _keys(file):
                files_with.setdefault(key, []).append(file)
        groups = []
        seen: set[RunFile] = set()
        for first in self.files:
            group = [] if first in seen else [first]
            seen.add(first)
            # The list grows while it is walked.
            for member in group:
                sharing = {file for key in _keys(member) for file in files_with.pop(key, [])} - seen
                seen |= sharing
                group += sharing
            if group:
                groups.append(sorted(group, key=self.rank_of.__getitem__))
        return groups


def job_key(header: Header) -> str | None:
    """None outside a scheduler."""
    place = header.placement
    if place.job is None:
        return None
    return f"{place.allocation.get('SLURM_CLUSTER_NAME', '')} {place.job}"


def _keys(file: RunFile) -> list[str]:
    return [f"node {file.header.placement.node}", *(device.uuid for device in file.devices)]


@dataclass(frozen=True)
class NodeFiles:
    """Files that can be read apart from the run's others, with all that a pass needs to know of those."""

    rank_of: dict[RunFile, int]
    #: The run's, in Unix seconds.
    start: float
    all_ranks_found: bool = False
    #: By UUID, from when a GPU is known to be idle.
    idle_from: dict[str, float] = field(default_factory=dict)
    #: Whether the ranks that the script's processes give are to be trusted.
    own_ranks: bool = True
    #: How many GPUs the run's earlier nodes have.
    gpus_before: int = 0

    @property
    def gpus(self) -> int:
        return max(1, len({device.uuid for file in self.rank_of for device in file.devices}))

    @property
    def longest(self) -> int:
        """About how many samples a GPU has, at most."""
        return max(int(min((file.end - file.start) / file.header.period_s, 1e9)) for file in self.rank_of)

    @property
    def samples(self) -> int:
        """About how many its GPUs have together."""
        return self.longest * self.gpus
