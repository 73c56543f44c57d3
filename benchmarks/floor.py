"""The least that any analysis must do: read every file's samples with h5py, and take each metric's mean."""

import sys
from pathlib import Path

import h5py

means = {}
for path in Path(sys.argv[1]).rglob("*.h5"):
    with h5py.File(path, "r") as file:
        for table in ("gpu", "host"):
            rows = file[table][:]
            means[path.name, table] = {name: rows[name].mean() for name in rows.dtype.names}
print(len(means))
