from gssr.api.load import load as load
from gssr.errors import GssrError as GssrError

__version__: str
