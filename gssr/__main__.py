"""`python -m gssr`."""

import os
import sys

if __name__ == "__main__":
    # -m puts the job's folder on the path, where a `signal.py` or `random.py` would shadow the real one.
    if sys.path and sys.path[0] == os.getcwd():
        del sys.path[0]
    from gssr.cli import main

    sys.exit(main())
