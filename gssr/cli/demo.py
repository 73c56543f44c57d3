"""`gssr demo`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from gssr.cli import analyze
from gssr.cli.parser import Parser, path
from gssr.errors import GssrError

_SECONDS = 8


def run(arguments: list[str]) -> int:
    parser = Parser(
        "demo",
        "Record a short job on simulated GPUs through `gssr profile`, and write its report.",
        ["gssr demo", "gssr demo -o /tmp/try"],
    )
    parser.add_argument("-o", "--output", metavar="DIR", type=path, default="gssr_demo", help="default: %(default)s")
    output = Path(parser.parse_args(arguments).output)
    try:
        output.mkdir(parents=True, exist_ok=True)
        recording = tempfile.mkdtemp(prefix="recording_", dir=output)
    except OSError as error:
        raise GssrError(f"cannot write to {output}: {error.strerror}\nChoose another folder with -o.") from None
    print(f"Recording a simulated job for {_SECONDS} seconds into {recording}", flush=True)
    profile = ["profile", "--source", "simulate", "-t", "100", "-l", "demo", "-o", recording]
    done = subprocess.run([sys.executable, "-m", "gssr", *profile, "--", "sleep", str(_SECONDS)], check=False)
    if done.returncode:
        raise GssrError(f"the demo's job ended with status {done.returncode}\nSee the message above.", 1)
    return analyze.run([recording, "--report", "-o", str(output / "demo.pdf")])
