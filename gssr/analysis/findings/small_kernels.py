"""The GPU is busy, with few SMs active and quiet links."""

import numpy as np

from gssr.analysis.finding import Finding, Proof
from gssr.analysis.findings.books import FULL_DENSITY, THIN_DENSITY, alike
from gssr.analysis.findings.case import Case, Unchecked
from gssr.analysis.findings.links import link_lines, link_load
from gssr.analysis.wording import percent, when


def find(case: Case) -> Finding | None:
    case.need_sm()
    case.need_utilisation()
    books, load = case.books, link_load(case)
    if not books.positions or books.charged["communication"]:
        return None
    if np.isnan(load).all() and case.run.allocation.gpus > 1:
        raise Unchecked("NVLink or PCIe traffic")
    density = books.density()
    if not (rows := (alike(density) < THIN_DENSITY) & ~(load >= books.busy_share())).any():
        return None
    thin = (books.busy - books.needed()) * rows[:, None]
    taken, gpus = books.take("small_kernels", thin, thin), books.gpus(rows)
    fuse = case.job.by_framework(
        "fuse kernels", pytorch="fuse kernels with torch.compile", jax="batch with jax.vmap", tensorflow="turn on XLA"
    )
    quiet = when(len(case.run.gpus) > 1, ", and the links were quiet")
    fits = int(FULL_DENSITY / max(float(density[rows].mean()), FULL_DENSITY / 7))
    share = when(fits > 1, f" Or run about {fits} such tasks on each GPU through MPS or MIG, if their memory fits.")
    span = books.span_of(taken)
    return Finding(
        "small_kernels",
        "Kernels were too small to fill the GPU",
        f"While kernels ran on {case.names(gpus)}, only {percent(float(density[rows].mean()))} of the SMs were "
        f"active{quiet}. The loss is an estimate, against kernels that keep {FULL_DENSITY:.0%} active.",
        f"Raise the batch or problem size per GPU, or {fuse}.{share}",
        gpus,
        span,
        Proof(
            [case.activity(gpus), link_lines(case, gpus) if quiet else []],
            case.around(*span, 0.1),
            "Between the two lines a kernel runs while most SMs have nothing to do.",
        ),
    )
