"""A command in a real terminal of 80 × 24: a tmux server of its own."""

import re
import shlex

from tests.support.command import PATIENCE_S, require, wait_for


class Terminal:
    def __init__(self, shell, *command):
        require("tmux")
        self._shell = shell
        self.do(
            "new-session", "-d", "-x", "80", "-y", "24", f"{shlex.join(command)}; echo status $?; sleep {PATIENCE_S}"
        )
        self.pid = int(self.do("display", "-p", "#{pane_pid}"))

    def do(self, *command, status=0):
        return self._shell.run("tmux", "-u", "-S", "tmux.socket", "-f", "/dev/null", *command, status=status).stdout

    def screen(self):
        return self.do("capture-pane", "-p")

    def wait_for(self, pattern):
        """Gives the screen."""
        try:
            return wait_for(lambda: re.search(pattern, self.screen()), pattern, 0.2).string
        except AssertionError:
            print(self.screen())
            raise

    def close(self):
        self.do("kill-server", status=None)
