"""A job that logs each signal it gets, and ends when a file named `done` appears.

With --senders it marks those that came from its parent, gssr.
"""

import os
import signal
import sys

if "--own-group" in sys.argv:
    os.setpgid(0, 0)
caught = {
    signal.Signals[f"SIG{name}"]
    for name in ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "WINCH", "XCPU", "ABRT", "RTMIN"]
}
signal.pthread_sigmask(signal.SIG_BLOCK, caught)
with open(f"signals{os.environ.get('SLURM_PROCID', '')}", "w", buffering=1) as log:
    while not os.path.exists("done"):
        if (info := signal.sigtimedwait(caught, 0.05)) and info.si_signo in caught:
            relayed = "--senders" in sys.argv and info.si_pid == os.getppid()
            print(signal.Signals(info.si_signo).name + "-relayed" * relayed, file=log)
