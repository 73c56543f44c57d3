"""Python runs this at start in every process of a job under `gssr profile --python`.

The job's Python may be another than gssr's, of any age, and need not have gssr installed.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
_this = sys.modules[__name__]
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]

try:
    # The one that this file hides goes first, as it would have.
    del sys.modules[__name__]
    __import__(__name__)
except ImportError as _error:
    if getattr(_error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _this)
    # Older ones are mostly the system's own tools. If the script's is one, gssr warns that it heard nothing.
    if sys.version_info >= (3, 10) and os.environ.get("GSSR_SPOOL"):
        if "gssr" not in sys.modules:
            import importlib.machinery
            import importlib.util

            _root = os.path.dirname(os.path.dirname(os.path.dirname(_here)))
            _spec = importlib.machinery.PathFinder.find_spec("gssr", [_root])
            if _spec and _spec.loader:
                sys.modules["gssr"] = importlib.util.module_from_spec(_spec)
                _spec.loader.exec_module(sys.modules["gssr"])
        from gssr.workload.hooks import start_with_process

        start_with_process()
