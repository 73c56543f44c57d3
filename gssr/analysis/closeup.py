"""Reading again, at full resolution, the part of a run that a plot zooms in on."""

from gssr.analysis.gather import DamagedSamples, Gathered, gather
from gssr.analysis.runs import RunFiles
from gssr.analysis.samples import merge
from gssr.analysis.tracks import Floats


class Closeups:
    """Gives means between `edges`, or None if the metric or its file is not there."""

    def __init__(self, run: RunFiles) -> None:
        self._run = run
        self._held = Gathered()

    def of_gpu(self, uuid: str, recorder: int, name: str, edges: Floats) -> Floats | None:
        tracks = (gpu.tracks([name]) for gpu in self._node_of(recorder).gpus if gpu.device.uuid == uuid)
        return next((track.binned(edges)[:, 0] for merged in tracks for _, track in merged), None)

    def of_rank(self, rank: int, name: str, edges: Floats) -> Floats | None:
        host = self._node_of(rank).hosts.get(rank)
        return next((track.binned(edges)[:, 0] for _, track in merge([host], [name])), None) if host else None

    def release(self) -> None:
        self._held = Gathered()

    def _node_of(self, rank: int) -> Gathered:
        if rank not in self._held.hosts:
            self.release()
            files = next(group for group in self._run.groups() if rank in map(self._run.rank_of.get, group))
            try:
                self._held = gather(files, self._run)
            except DamagedSamples:
                return Gathered()
        return self._held
