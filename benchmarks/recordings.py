"""Large simulated recordings with every metric, quick to make, as inputs for the benchmarks."""

import numpy as np

from gssr.metrics import GPU_METRICS, HOST_METRICS
from tests.support.synthetic import write_rank

GPUS_PER_NODE = 4
PERIOD_S = 0.5
_SCALES = {"W": 650, "°C": 70, "MHz": 1980, "bytes": 6e10, "bytes/s": 2e10, "fraction": 0.4, "cores": 8, "count": 0}


def _gpu(rank, gpus, seconds):
    """Start-up, a checkpoint every ten minutes, and one slow GPU."""
    random, times = np.random.default_rng(rank), np.arange(1, int(seconds / PERIOD_S) + 1) * PERIOD_S
    working = (times > 0.04 * seconds) & (times % 600 < 570)

    def noisy(level):
        return (working * np.clip(level + 0.02 * random.standard_normal(len(times), np.float32), 0, 1)).astype("f4")

    metrics = {name: noisy(0.9) * _SCALES.get(metric.unit, 0) for name, metric in GPU_METRICS.items()}
    metrics |= {
        "gpu_util": noisy(0.98),
        "gr_active": noisy(0.98),
        "sm_active": noisy(0.9 if rank == gpus // 3 else 0.7),
    }
    metrics["energy_j"] = 1e6 + np.cumsum(metrics["power_w"], dtype=float) * PERIOD_S
    host = {name: noisy(0.5) * _SCALES[metric.unit] for name, metric in HOST_METRICS.items()}
    return metrics, host | {"cpus_allowed": 16, "disk_write_bytes_s": 1e6, "write_bytes_s": 1e9 * (times % 600 >= 570)}


def write_run(folder, gpus, seconds):
    """One rank per GPU. A folder that holds the run already is left as it is."""
    if len(list(folder.glob("*/*.h5"))) == gpus:
        return folder
    for rank in range(gpus):
        node, index = divmod(rank, GPUS_PER_NODE)
        metrics, host = _gpu(rank, gpus, seconds)
        place = {"node": f"sim{node:04}", "rank": rank, "size": gpus, "local_size": GPUS_PER_NODE, "local_rank": index}
        header = {"label": "benchmark", "requested_source": "simulate"}
        write_rank(folder, {index: metrics}, seconds, rank % 7 / 50, PERIOD_S, host=host, header=header, **place)
    return folder
