"""Reading a closed file again from its chunks' addresses gives what HDF5 gives, or leaves the file to HDF5."""

import h5py
import numpy as np
import pytest

from gssr.errors import UnreadableFile
from gssr.store import read
from gssr.store.append import RunFileWriter, new_path
from gssr.store.header import Header, Placement
from gssr.store.read import read_run_file
from tests.support.synthetic import START, rows_of, write_rank

NAMES = ("gpu", "host", "processes", "values", "spans")


def by_hdf5(path):
    with h5py.File(path) as file:
        return [file[name][:].tobytes() for name in NAMES]


def tables_of(file):
    return [rows.tobytes() for rows in file.read(*NAMES)]


@pytest.fixture
def path(tmp_path):
    return write_rank(tmp_path, {0: {"sm_active": lambda time: time / 1000}}, 700, host={"cpu_cores": 2})


@pytest.mark.skipif(not hasattr(h5py.h5d.DatasetID, "chunk_iter"), reason="this HDF5 cannot list chunks")
@pytest.mark.parametrize("seed", range(8))
def test_tables_that_grew_in_turns_are_read_without_hdf5(tmp_path, monkeypatch, seed):
    random, header = np.random.default_rng(seed), Header(Placement(), START, 0.5, [])
    writer, done = RunFileWriter(path := new_path(tmp_path, header), header), 0
    for count in random.choice([1, 8, 255, 256, 700], 6):
        times, done = (done + 1 + np.arange(count)) / 2, done + count
        writer.extend("gpu", rows_of("gpu", times, 0.5, {"power_w": random.random(count)}))
        writer.extend("host", rows_of("host", times, 0.5, {"cpu_cores": random.random(count)}))
    writer.add("events", {"time": done / 2, "kind": "closed", "text": "é" * 5000})
    writer.close()
    file = read_run_file(path)
    monkeypatch.delattr(read, "open_for_reading")
    assert tables_of(file) == by_hdf5(path)
    assert file.text().decode() == "é" * 5000


@pytest.mark.parametrize("how", [{"compression": "gzip"}, {"chunks": (100,), "fletcher32": True}, {}, {"chunks": (7,)}])
@pytest.mark.parametrize("user_block", [0, 1024])
def test_a_file_that_another_tool_stored_anew(path, tmp_path, how, user_block):
    copy = tmp_path / "copy.h5"
    with h5py.File(path) as old, h5py.File(copy, "w", userblock_size=user_block) as new:
        new.attrs.update(old.attrs)
        for name, table in old.items():
            new.create_dataset(name, data=table[:], **(how if len(table) >= 100 else {}))
    assert tables_of(read_run_file(copy)) == by_hdf5(path)


def test_a_file_that_was_replaced_is_not_read_at_the_old_addresses(path, tmp_path):
    file = read_run_file(path)
    other = write_rank(tmp_path / "other", {0: {"sm_active": 0.5}, 1: {"sm_active": 0.25}}, 900)
    path.write_bytes(other.read_bytes())
    assert tables_of(file) == by_hdf5(other)


def test_a_file_that_was_cut_since_it_was_opened(path):
    file = read_run_file(path)
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(UnreadableFile, match="cut short"):
        file.read("gpu")
