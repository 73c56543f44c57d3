"""The content that this report takes from the PDF's sections, so that the two cannot differ."""

from gssr.report.pdf.axes import ignoring_gaps, matrix
from gssr.report.pdf.definitions import _CAUSES as CAUSES
from gssr.report.pdf.definitions import _METRICS as DEFINED_METRICS
from gssr.report.pdf.definitions import _TERMS as TERMS
from gssr.report.pdf.figures import _rows as proposal_rows
from gssr.report.pdf.findings import _curve as proof_curve
from gssr.report.pdf.findings import _owner as owner_of
from gssr.report.pdf.findings import _title as proof_title
from gssr.report.pdf.heatmap import READINGS, limit_of
from gssr.report.pdf.heatmap import _stalls as short_stalls
from gssr.report.pdf.marks import marks_of
from gssr.report.pdf.panel import METRICS, Curve, curve_across
from gssr.report.pdf.panel import _bars as histogram_bars
from gssr.report.pdf.provenance import _describe as describe_event
from gssr.report.pdf.provenance import _facts as facts
from gssr.report.pdf.provenance import _missing as missing_metrics
from gssr.report.pdf.style import BLUE, GREEN, LEDGER_COLOURS, ORANGE, PHASE_COLOURS, RED, ink_on
from gssr.report.pdf.tables import _BLAMING as BLAMING
from gssr.report.pdf.tables import _LEGEND as TABLE_LEGEND
from gssr.report.pdf.tables import _cells as table_cells
from gssr.report.pdf.timeseries import _GPU_PANELS as GPU_PANELS
from gssr.report.pdf.timeseries import _HOST_PANELS as HOST_PANELS

__all__ = [
    "BLAMING",
    "BLUE",
    "CAUSES",
    "DEFINED_METRICS",
    "GPU_PANELS",
    "GREEN",
    "HOST_PANELS",
    "LEDGER_COLOURS",
    "METRICS",
    "ORANGE",
    "PHASE_COLOURS",
    "READINGS",
    "RED",
    "TABLE_LEGEND",
    "TERMS",
    "Curve",
    "curve_across",
    "describe_event",
    "facts",
    "histogram_bars",
    "ignoring_gaps",
    "ink_on",
    "limit_of",
    "marks_of",
    "matrix",
    "missing_metrics",
    "owner_of",
    "proof_curve",
    "proof_title",
    "proposal_rows",
    "short_stalls",
    "table_cells",
]
