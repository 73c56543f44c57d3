"""The score: the share of the accounted GPU time that did work."""

from gssr.analysis.result import Run, Score

#: Best first. The later ones count a GPU as busy while any kernel runs, so they are upper bounds.
_BASES = ("sm_active", "gpu_util", "gr_active")
#: A counter that covers less of the recorded time does not speak for the run.
_LEAST_MEASURED = 0.5


def find_score(run: Run) -> Score | None:
    if not run.gpus:
        # Every GPU was hidden from the job.
        return Score(0.0, _BASES[0], 1.0) if run.allocation.unseen else None
    for basis in _BASES:
        having = [gpu for gpu in run.gpus if basis in gpu.series]
        measured = min(1.0, sum(gpu.series[basis].seconds for gpu in having) / run.recorded_s)
        if measured >= _LEAST_MEASURED:
            # Each GPU's mean stands for all its recorded time, so a missing first sample weighs nothing.
            weight = sum(gpu.recorded_s for gpu in having)
            mean = sum(gpu.series[basis].mean * gpu.recorded_s for gpu in having) / weight
            return Score(mean * run.recorded_s / (run.recorded_s + run.known_idle_s), basis, measured)
    return None
