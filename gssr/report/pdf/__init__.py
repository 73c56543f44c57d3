"""The PDF report: matplotlib draws the plots, ReportLab sets the pages."""

import logging

# Without a writable home, as in most containers, matplotlib complains and then works.
logging.getLogger("matplotlib").setLevel(logging.ERROR)
