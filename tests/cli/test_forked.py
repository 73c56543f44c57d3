"""Tasks on forked workers."""

import errno
import multiprocessing
import os
import signal
import struct
import time
from multiprocessing.connection import Connection

import pytest

from gssr.cli.shared.forked import map_forked
from gssr.errors import GssrError

# pytest-xdist keeps a thread, which the workers never need.
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def test_results_come_in_order_and_few_pile_up(tmp_path):
    def work(number):
        (tmp_path / str(number)).touch()
        time.sleep(0.3 * (number == 0))
        return number, os.getpid()

    results = map_forked(work, list(range(40)), 3)
    first = next(results)
    assert len(list(tmp_path.iterdir())) <= 7
    numbers, pids = zip(first, *results, strict=True)
    assert (numbers, len(set(pids) - {os.getpid()})) == (tuple(range(40)), 3)
    assert multiprocessing.active_children() == []


def test_a_worker_that_is_killed_in_the_middle_of_a_result(monkeypatch):
    def send_half(pipe, data):
        os.write(pipe.fileno(), struct.pack("!i", len(data)) + data[: len(data) // 2])
        os.kill(os.getpid(), signal.SIGKILL)

    def work(number):
        if number == 1:
            monkeypatch.setattr(Connection, "send_bytes", send_half)
        return bytes(1000)

    with pytest.raises(GssrError, match="--jobs 1"):
        list(map_forked(work, list(range(9)), 2))
    assert multiprocessing.active_children() == []


def test_a_tasks_error_is_raised_in_its_turn():
    results = map_forked(lambda number: 1 / number, [2, 0, 1], 2)
    assert next(results) == 0.5
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_where_no_process_may_start_the_tasks_are_done_here(monkeypatch):
    def refuse():
        raise OSError(errno.EAGAIN, "Resource temporarily unavailable")

    monkeypatch.setattr(os, "fork", refuse)
    assert list(map_forked(lambda _: os.getpid(), [1, 2], 2)) == [os.getpid()] * 2
