from gssr.api.analyze import analyze as analyze
from gssr.api.load import load as load
from gssr.api.record import record as record
from gssr.errors import GssrError as GssrError
from gssr.workload.api import config as config
from gssr.workload.api import log as log
from gssr.workload.api import phase as phase
from gssr.workload.api import step as step

__version__: str
