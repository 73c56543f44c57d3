"""How totals and runs are written in the tables of many runs."""

from gssr.diagnosis.kinds import LEDGER_LABELS
from gssr.formatting import NO_VALUE, energy, percent, shorten, three_digits
from gssr.many.record import RunRecord
from gssr.many.restarts import RestartedJob
from gssr.many.totals import Totals


def worked(totals: Totals) -> str:
    if totals.score is None:
        return NO_VALUE
    return f"≤{percent(totals.score)}" if totals.is_upper_bound else percent(totals.score)


def lost(totals: Totals) -> str:
    if totals.lost_gpu_hours is None:
        return NO_VALUE
    return _at_least(three_digits(totals.lost_gpu_hours), totals.may_have_lost_more)


def gpu_hours(totals: Totals) -> str:
    return _at_least(three_digits(totals.gpu_hours), totals.is_partly_recorded)


def gpu_energy(totals: Totals) -> str:
    return _at_least(energy(totals.energy_j), totals.is_partly_metered and totals.energy_j is not None)


def _at_least(text: str, is_lower_bound: bool) -> str:
    return f"≥{text}" if is_lower_bound else text


def main_cause(totals: Totals) -> str:
    if totals.main_cause is None:
        return NO_VALUE
    return f"{cause_name(totals, totals.main_cause)} {percent(totals.ledger[totals.main_cause])}"


def cause_name(totals: Totals, kind: str) -> str:
    return f"probably {LEDGER_LABELS[kind]}" if kind in totals.confidence else LEDGER_LABELS[kind]


def job_name(record: RunRecord) -> str:
    """As in `4700_11 (sweep, ada)`."""
    name = shorten(record.label or record.name or record.paths[0], 40)
    if record.job_id:
        return f"{record.job_id} ({name}, {record.user})" if record.user else f"{record.job_id} ({name})"
    return f"{name} ({record.user})" if record.user else name


def goodput(job: RestartedJob) -> str:
    if job.goodput is None:
        return NO_VALUE
    return f"at most {percent(job.goodput)}" if job.is_upper_bound else percent(job.goodput)
