"""How one GPU's time was used: what went to the job's episodes, and what its steady running looks like."""

from dataclasses import dataclass, field

import numpy as np

from gssr import thresholds
from gssr.analysis.states import States
from gssr.analysis.timeline.episodes import working_span
from gssr.analysis.timeline.model import EPISODES, RUNNING, Codes, Timeline
from gssr.timeseries.grid import Grid
from gssr.timeseries.masks import mean_of, quantile_of, true_spans
from gssr.timeseries.samples import Mask
from gssr.timeseries.track import Floats

_MOST_DIPS = 8


@dataclass(frozen=True)
class Running:
    """The time between a GPU's first and last work, without the job's pauses."""

    #: Per bin, in seconds: all of it, that with a kernel, that of work, that in samples of spinning, and that in dips.
    time: Floats
    busy: Floats
    work: Floats
    spinning: Floats
    dipped: Floats
    #: False if only SM activity was recorded, so that short gaps between kernels count as busy.
    knows_busy: bool
    dips: int
    #: The number and time of its dips and of the job's pauses, together.
    stalls: int
    stalled_s: float
    #: The starts and lengths of the few longest of those, if they last a second and several samples.
    longest_dips: list[tuple[float, float]]
    #: How busy it is between dips.
    plateau: float
    #: Work per busy time while no GPU idles; NaN if that is too rare.
    calm_density: float


@dataclass(frozen=True)
class TimeUse:
    #: Seconds per bin: those with a reading or known to be idle, and those of work.
    time: Floats
    work: Floats
    unused: bool = False
    #: Seconds per bin without work, by episode.
    lost: dict[str, Floats] = field(default_factory=dict)
    #: Its own first and last work.
    start_s: float = 0.0
    stop_s: float = 0.0
    #: How busy it was during each of the job's episodes.
    busy_in: dict[str, float] = field(default_factory=dict)
    #: Mean work less the mean of the score's metric, over the whole run and its steady state. It is 0 unless the
    #: metric counts spinning as work, or its counter was broken for a time.
    correction: tuple[float, float] = (0.0, 0.0)
    running: Running | None = None


def find_time_use(states: States, timeline: Timeline, counters_broke: bool) -> tuple[TimeUse, Mask]:
    """With the cells of its steady running."""
    grid = timeline.grid
    work = states.working(timeline.basis or "")
    measured = ~np.isnan(work)
    time, worked = grid.per_bin(measured.astype(np.float32)), grid.per_bin(np.fmax(work, 0))
    nowhere = np.zeros(grid.cells, bool)
    # A job that hangs after no more work than a blip cannot show which of its GPUs it would have used.
    hung_at_once = timeline.hang and (timeline.stop - timeline.start) * grid.step_s < thresholds.BLIPS_S
    if states.unused and not hung_at_once:
        return TimeUse(time, worked, True, {"unused_gpu": time - worked}), nowhere
    if timeline.too_short or not measured.any():
        return TimeUse(time, worked), nowhere
    episodes, start, stop = _own_episodes(states, timeline)
    running = measured & (episodes == RUNNING)
    beside = _episodes_beside(episodes, running)
    clean = running & (beside == RUNNING)
    level = mean_of(work[clean])
    lost = _by_episode(1 - work, episodes, measured & ~running, grid)
    running_s = np.count_nonzero(running) * grid.step_s
    for episode, shortfall in (
        _by_episode(1 - work / level, beside, running & ~clean, grid).items() if level > 0 else ()
    ):
        # Noise may lift a margin above the level, which then loses nothing.
        if shortfall.sum() > 0:
            lost[episode] = lost.get(episode, 0.0) + shortfall
            running_s -= float(shortfall.sum(dtype=float))
    use = TimeUse(
        time,
        worked,
        lost=lost,
        start_s=start * grid.step_s,
        stop_s=stop * grid.step_s,
        busy_in={episode: mean_of(states.busy[timeline.during(episode)]) for episode in lost},
        correction=_correction(states, work, timeline, counters_broke),
        running=_running(states, work, clean, timeline, running_s) if level > 0 else None,
    )
    return use, clean


def _own_episodes(states: States, timeline: Timeline) -> tuple[Codes, int, int]:
    """The job's episodes, with this GPU's own start and stop, since independent tasks begin and end by themselves."""
    start, stop = timeline.start, timeline.stop
    if timeline.one_gpu or start == stop:
        return timeline.episodes, start, stop
    # A GPU that spins for the others has not stopped.
    own = np.where(timeline.running, np.fmax(states.progress, states.spinning), np.nan)[start:stop]
    quiet = own < thresholds.STOPPED * mean_of(own)
    if not (quiet[0] or quiet[-1] or np.isnan(own[[0, -1]]).any()):
        return timeline.episodes, start, stop
    first, last = working_span(own, timeline.grid.step_s)
    # Nor has one that rests much of the time anyway, or now and then for as long.
    gap_starts, gap_stops = true_spans(quiet[first:last])
    if first == last or quiet[first:last].mean() > thresholds.NOTABLE:
        return timeline.episodes, start, stop
    longest_gap = 2 * (gap_stops - gap_starts).max(initial=1)
    episodes = timeline.episodes.copy()
    if len(own) - last > longest_gap:
        stop = start + last
        episodes[stop:][timeline.running[stop:]] = EPISODES.index("idle_tail")
    if first > longest_gap:
        start += first
        episodes[:start] = EPISODES.index("startup")
    return episodes, start, stop


def _episodes_beside(episodes: Codes, running: Mask) -> Codes:
    """Each episode, with the cells of steady running beside it, as long as enough of those are left."""
    for _ in range(thresholds.MARGIN_CELLS):
        wider = episodes.copy()
        np.copyto(wider[1:], episodes[:-1], where=wider[1:] == RUNNING)
        np.copyto(wider[:-1], episodes[1:], where=wider[:-1] == RUNNING)
        if np.count_nonzero(running & (wider == RUNNING)) < thresholds.NOTABLE * np.count_nonzero(running):
            break
        episodes = wider
    return episodes


def _by_episode(shares: Floats, episodes: Codes, where: Mask, grid: Grid) -> dict[str, Floats]:
    """Seconds per bin, for the episodes that have any of those cells."""
    bins, codes = len(grid.edges) - 1, episodes[where].astype(np.intp)
    seconds = np.bincount(codes * bins + grid.bin_of_cell[where], shares[where], len(EPISODES) * bins) * grid.step_s
    present = np.flatnonzero(np.bincount(codes))
    return {EPISODES[code]: seconds[code * bins :][:bins].astype(np.float32) for code in present}


def _correction(states: States, work: Floats, timeline: Timeline, counters_broke: bool) -> tuple[float, float]:
    if not (counters_broke if timeline.basis == "sm_active" else states.spinning.any()):
        return 0.0, 0.0
    readings = states.activity[timeline.basis or ""]
    work = np.where(states.activity.exited, np.nan, work)
    parts = (slice(None), timeline.steady_cells)
    whole, steady = (float(np.nan_to_num(mean_of(work[part]) - mean_of(readings[part]))) for part in parts)
    return whole, steady


def _running(states: States, work: Floats, clean: Mask, timeline: Timeline, running_s: float) -> Running | None:
    grid, busy = timeline.grid, states.busy
    clean = clean & ~np.isnan(busy)
    if not clean.any():
        return None
    top_work, top_busy = (quantile_of(each[clean], 1 - thresholds.IDLE) for each in (work, busy))
    deep = min(thresholds.DIP * top_busy, top_busy - thresholds.LEAST_DIP)
    dipped = clean & (busy < deep) & (work < thresholds.DIP * top_work)
    plateau = quantile_of(busy[clean & ~dipped], 0.5)
    calm = clean & (busy >= thresholds.FULL) & timeline.calm
    paused = timeline.during("pauses")
    starts, stops = true_spans(dipped | paused)
    longest = np.argsort(starts - stops, kind="stable")[:_MOST_DIPS]
    longest = longest[(stops - starts)[longest] >= max(2, round(1 / grid.step_s))]
    # The clean cells stand for the margins too.
    clean_cells = np.count_nonzero(clean)
    weight = clean * np.float32(running_s / (clean_cells * grid.step_s))

    def seconds(shares: Floats | Mask) -> Floats:
        return grid.per_bin(np.fmax(shares * weight, 0)).astype(np.float32)

    calm_is_common = np.count_nonzero(calm) > max(thresholds.LEAST_CELLS, thresholds.RARE * clean_cells)
    dipped_s = seconds(dipped * (1 - busy / max(plateau, 1e-3)))
    return Running(
        time=seconds(clean),
        busy=seconds(busy),
        work=seconds(work),
        spinning=seconds(states.spinning * (busy - work)),
        dipped=dipped_s,
        knows_busy=states.knows_busy,
        dips=len(true_spans(dipped)[0]),
        stalls=len(starts),
        stalled_s=float(dipped_s.sum(dtype=float) + np.count_nonzero(paused) * grid.step_s),
        longest_dips=[
            (float(starts[dip] * grid.step_s), float((stops - starts)[dip] * grid.step_s)) for dip in longest
        ],
        plateau=plateau,
        calm_density=float(work[calm].sum() / busy[calm].sum()) if calm_is_common else np.nan,
    )
