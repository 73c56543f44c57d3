"""Whether GPUs exchange enough data for that to hold them up."""

import numpy as np

from gssr.analysis.finding import Line
from gssr.analysis.findings.case import Case
from gssr.analysis.samples import Mask
from gssr.analysis.stretches import mean_of
from gssr.analysis.tracks import Floats
from gssr.analysis.units import quantity

#: Per GPU and direction. The slower the kind of link, the less traffic keeps it busy.
_BUSY_BYTES_S = {"NVLink": 5e9, "PCIe": 1.5e9, "the network": 5e8}
#: Idle GPUs show a few MB/s.
SILENT_BYTES_S = 1e7


def link_rates(case: Case) -> dict[str, Floats]:
    """For each row of the books. Only collectives use PCIe and the network in both directions."""
    nvlink, pcie = ([case.running(f"{link}_{way}_bytes_s") for way in ("tx", "rx")] for link in ("nvlink", "pcie"))
    hosts = [case.run.gpus[position].host for position in case.books.positions]
    per_node = {host: _network(case, host) / hosts.count(host) for host in set(hosts)}
    alone = case.run.allocation.gpus < 2 and case.run.ranks_expected < 2
    return {
        "NVLink": np.fmax(*nvlink),
        "PCIe": np.minimum(*pcie) * (not alone),
        "the network": np.array([per_node[host] for host in hosts]),
    }


def _network(case: Case, node: str) -> float:
    series = case.run.node_series.get(node, {}) if len(case.run.nodes) > 1 else {}
    kinds = [[f"{kind}_{way}_bytes_s" for way in ("tx", "rx")] for kind in ("ib", "net")]
    rates = [min(series[name].running for name in names) for names in kinds if all(name in series for name in names)]
    return float(np.fmax.reduce(rates, initial=np.nan))


def link_load(case: Case) -> Floats:
    """1 is where the busiest kind of link starts to count as busy; NaN if no GPU link was recorded."""
    rates = link_rates(case)
    load = np.fmax.reduce([rate / _BUSY_BYTES_S[name] for name, rate in rates.items()])
    return np.where(np.isnan(rates["NVLink"]) & np.isnan(rates["PCIe"]) & ~(load >= 1), np.nan, load)


def links_busy(case: Case) -> Mask:
    return np.asarray(link_load(case) >= 1)


def describe_links(case: Case, rows: Mask) -> str:
    means = {name: mean for name, rate in link_rates(case).items() if (mean := mean_of(rate[rows])) > 0}
    busy = {name: mean for name, mean in means.items() if mean >= _BUSY_BYTES_S[name]}
    return " and ".join(f"{quantity(mean, 'bytes/s')} over {name}" for name, mean in (busy or means).items())


def link_lines(case: Case, gpus: list[int]) -> list[Line]:
    names = {"NVLink": "nvlink_tx_bytes_s", "PCIe": "pcie_tx_bytes_s"}
    return [Line(label, name, gpus) for label, name in names.items() if case.has(name)]
