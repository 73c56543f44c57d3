"""Reading again, at full resolution, the part of a run that a plot zooms in on."""

import contextlib

from gssr.analysis.gather import Gathered
from gssr.analysis.runs import Node
from gssr.analysis.samples import merge
from gssr.analysis.tracks import Floats
from gssr.errors import UnreadableFile


class Closeups:
    """Gives means between `edges`, or None if the metric or its file is not there."""

    def __init__(self, nodes: list[Node]) -> None:
        self._nodes = nodes

    def of_gpu(self, uuid: str, recorder: int, name: str, edges: Floats) -> Floats | None:
        with contextlib.suppress(UnreadableFile):
            for _, track in self._gathered(recorder, name).gpu(uuid).tracks([name]):
                return track.binned(edges)[:, 0]
        return None

    def of_rank(self, rank: int, name: str, edges: Floats) -> Floats | None:
        with contextlib.suppress(UnreadableFile):
            for _, track in merge([self._gathered(rank, name).host(rank)], [name]):
                return track.binned(edges)[:, 0]
        return None

    def _gathered(self, rank: int, name: str) -> Gathered:
        return Gathered(next(node for node in self._nodes if rank in node.rank_of.values()), {name})
