"""gssr, the GPU saturation recorder.

The command line, its JSON and the run files are the public surface; the submodules are private.
"""

__version__ = "1.0.0"
