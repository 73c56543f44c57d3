"""All GPUs are busy, with few SMs active and busy links."""

import numpy as np

from gssr.analysis.finding import Finding, Proof
from gssr.analysis.findings.books import FULL_DENSITY, THIN_DENSITY
from gssr.analysis.findings.case import Case, Unchecked
from gssr.analysis.findings.links import describe_links, link_lines, link_load
from gssr.analysis.stretches import mean_of
from gssr.analysis.wording import percent, when

#: If single samples show collectives, this share of them on every GPU is enough, whatever the mean.
_EXPOSED = 0.14


def find(case: Case) -> Finding | None:
    case.need_sm()
    case.need_utilisation()
    books, load = case.books, link_load(case)
    if not books.positions:
        return None
    if np.isnan(load).all() and case.run.allocation.gpus > 1:
        raise Unchecked("NVLink or PCIe traffic")
    density, rows = books.density(), ~np.isnan(books.density())
    if not (rows.any() and mean_of(load) >= books.busy_share()[rows].mean()):
        return None
    if not (np.percentile(density[rows], 75) < THIN_DENSITY or books.each("exposed").min() >= _EXPOSED):
        return None
    thin = books.busy - books.work / FULL_DENSITY
    taken, gpus, nodes = books.take("communication", thin, thin), books.gpus(rows), len(case.run.nodes)
    overlap = case.job.by_framework(
        "Overlap communication with computation, and send fewer, larger messages",
        pytorch="Raise the batch per GPU or accumulate gradients under no_sync(), and try a larger bucket_cap_mb",
        jax="Raise the batch per GPU, and turn on XLA's latency-hiding scheduler",
    )
    network = when(nodes > 1, " Check with NCCL_DEBUG=INFO that the fast network's plugin is used, not NET/Socket.")
    span = books.span_of(taken)
    return Finding(
        "communication",
        "GPUs waited for each other's data",
        f"Kernels ran {percent(mean_of(books.each('plateau')))} of the time, "
        f"but SM activity was only {percent(case.mean('sm_active'))}, "
        f"while each GPU moved {describe_links(case, rows)}. The loss is an estimate, against kernels that keep "
        f"{FULL_DENSITY:.0%} of the SMs active.",
        f"{overlap}.{network} On fewer GPUs the same work would cost fewer GPU-hours.",
        gpus,
        span,
        Proof(
            [case.activity(gpus[:1]), link_lines(case, gpus[:1])],
            case.glimpse(span),
            "Between the two lines the GPU looks busy, but runs collectives on a few SMs.",
        ),
    )
