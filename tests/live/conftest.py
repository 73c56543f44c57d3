import time

import pytest


@pytest.fixture
def out(tmp_path):
    (folder := tmp_path / "profile_out").mkdir()
    return folder


@pytest.fixture
def wait(monkeypatch):
    """Moves this process's monotonic clock on, which otherwise stands still however loaded the machine is."""
    now = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return lambda seconds: now.append(now.pop() + seconds)
