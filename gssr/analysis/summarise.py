"""A run's summary, from two passes over its nodes."""

from dataclasses import replace
from functools import partial

from gssr.analysis.model import GpuSummary, Summary
from gssr.analysis.per_gpu.reduce import Reduction, histogram_stride, reduce_nodes
from gssr.analysis.score import find_figures, find_score
from gssr.analysis.timeline.episodes import find_timeline
from gssr.analysis.timeline.job_totals import JobTotals, total_nodes
from gssr.analysis.timeline.model import Timeline
from gssr.analysis.workload.summarise import find_workload
from gssr.analysis.workload.workers import ranks_are_the_scripts
from gssr.formatting import natural
from gssr.runs.allocation import Allocation, all_ranks_found, find_allocation
from gssr.runs.closeups import Closeups
from gssr.runs.executor import Runner
from gssr.runs.model import NodeFiles, Run
from gssr.store.runfile import RunFile
from gssr.store.schema import Kind
from gssr.timeseries.grid import Grid


def summarise(run: Run, runner: Runner) -> Summary:
    """Raises DamagedSamples."""
    allocation = find_allocation(run)
    nodes = _nodes(run, allocation)
    totals = _first_pass(run, nodes, allocation.gpus == 1, runner)
    attached = run.origin if any(file.is_attached for file in run.files) else None
    timeline = find_timeline(totals, any(map(_ended_badly, run.files)), bool(run.origin.format), attached)
    reduced = _second_pass(timeline, nodes, runner)
    summary = Summary(
        run=run,
        timeline=timeline,
        job_series=totals.series(),
        gpus=sorted(reduced.gpus, key=_by_node_and_index),
        allocation=allocation,
        rank_series=reduced.rank_series,
        node_series=reduced.node_series,
        last_memory=reduced.last_memory,
        histograms=dict(reduced.histograms),
        closeups=Closeups(nodes),
        workload=find_workload(reduced.tally, run, reduced.gpus, timeline.grid.edges, timeline.steady),
    )
    summary = replace(summary, score=find_score(summary))
    steady = find_figures(summary, steady=True) if timeline.steady else None
    return replace(summary, whole=find_figures(summary, steady=False), steady=steady)


def _nodes(run: Run, allocation: Allocation) -> list[NodeFiles]:
    nodes, gpus_before = [], 0
    own_ranks = ranks_are_the_scripts(run)
    for group in run.groups():
        uuids = (device.uuid for file in group for device in file.devices)
        idle_from = {uuid: allocation.idle_from[uuid] for uuid in uuids if uuid in allocation.idle_from}
        rank_of = {file: run.rank_of[file] for file in group}
        nodes.append(NodeFiles(rank_of, run.start, all_ranks_found(run, group), idle_from, own_ranks, gpus_before))
        gpus_before += nodes[-1].gpus
    return nodes


def _first_pass(run: Run, nodes: list[NodeFiles], one_gpu: bool, runner: Runner) -> JobTotals:
    period_s = min(file.header.period_s for file in run.files)
    totals = JobTotals(Grid.of(run.duration_s, period_s), one_gpu)
    for part in runner.each("Pass 1 of 2", partial(total_nodes, totals.grid, one_gpu), nodes):
        totals.add(part)
    return totals


def _second_pass(timeline: Timeline, nodes: list[NodeFiles], runner: Runner) -> Reduction:
    reduced = Reduction()
    for part in runner.each("Pass 2 of 2", partial(reduce_nodes, timeline, histogram_stride(nodes)), nodes):
        reduced.add(part)
    return reduced


def _ended_badly(file: RunFile) -> bool:
    ending = file.first(Kind.EXIT)
    return ending.code != 0 if ending else not file.closed


def _by_node_and_index(gpu: GpuSummary) -> tuple[list[str | int], int, int, list[int]]:
    return natural(gpu.host), gpu.device.index, gpu.device.mig_instance, gpu.recorded_by
