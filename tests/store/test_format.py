"""Run files that are damaged, foreign or from another version, and the format's promise to stay readable."""

import json
import os
import random
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from pytest import approx

from gssr.store.schema import TABLES, Kind
from tests.support.command import PYTHON, table
from tests.support.standins import uuid
from tests.support.synthetic import write_rank

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "file-format.md").read_text()
FORMAT_1 = ROOT / "tests" / "data" / "format_1"


@pytest.fixture
def second(shell):
    """The file of rank 1, beside that of rank 0."""
    load = [{"sm_active": 0.25, "power_w": 100}, {"sm_active": 0.75, "power_w": 300}]
    return [write_rank(shell.folder / "profile_out", {n: load[n]}, rank=n, size=2) for n in (0, 1)][1]


def editing(change):
    def spoil(path):
        with h5py.File(path, "r+") as file:
            change(file)

    return spoil


def replace_table(file, name, **how):
    del file[name]
    file.create_dataset(name, **how)


def link_outside(file):
    del file["gpu"]
    file["gpu"] = h5py.ExternalLink("elsewhere.h5", "gpu")


def make_foreign(path):
    with h5py.File(path, "w") as file:
        file["weights"] = np.ones(4)


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


def zero_the_first_texts(path):
    """HDF5 itself never returns from reading these."""
    data = bytearray(path.read_bytes())
    start = data.index(b"GCOL") + 16
    data[start : start + 64] = bytes(64)
    path.write_bytes(data)


def with_placement(**values):
    return editing(lambda f: f.attrs.update(placement=json.dumps(json.loads(f.attrs["placement"]) | values)))


SPOILED = {
    "empty": (lambda path: path.write_bytes(b""), "empty"),
    "text": (lambda path: path.write_text("time,gpu\n" * 500), "not an HDF5 file"),
    "cut in half": (lambda path: os.truncate(path, path.stat().st_size // 2), "cut short"),
    "last byte missing": (lambda path: os.truncate(path, path.stat().st_size - 1), "cut short"),
    "signature alone": (lambda path: os.truncate(path, 8), ""),
    "foreign": (make_foreign, "not a gssr recording"),
    "zeros in the attributes": (zero_the_first_texts, "damaged"),
    "pipe": (make_pipe, "not a plain file"),
    "newer": (editing(lambda f: f.attrs.update(format_version=2)), "version 2 is newer"),
    "no table": (editing(lambda f: f.pop("gpu")), "no gpu table"),
    "linked table": (editing(link_outside), "no gpu table"),
    "absurd rows": (editing(lambda f: f["gpu"].resize((10**15,))), "more than the file can hold"),
    "absurd text": (editing(lambda f: f["text"].resize((2**40,))), "more than the file can hold"),
    "absurd ranks": (with_placement(size=10**12), "size is impossible"),
    "rank as text": (with_placement(rank="one"), "rank is impossible"),
    "many labels": (editing(lambda f: f.attrs.update(label=["a"] * 500)), "label is impossible"),
    "label as number": (editing(lambda f: f.attrs.update(label=3)), "damaged"),
    "no start": (editing(lambda f: f.attrs.update(start_unix_s=np.nan)), "impossible"),
    "no period": (editing(lambda f: f.attrs.update(period_s=0.0)), "impossible"),
}


@pytest.mark.long
@pytest.mark.parametrize("kind", SPOILED)
def test_a_bad_file_is_named_and_the_other_rank_reported(shell, second, kind):
    spoil, reason = SPOILED[kind]
    spoil(second)
    done = shell.gssr("analyze", "profile_out", "--json", "-")
    document = json.loads(done.stdout)
    (run,), (skipped,) = document["runs"], document["unreadable"]
    assert (Path(skipped["path"]).name, second.name in done.stderr) == (second.name, True)
    assert reason in skipped["reason"]
    assert (run["missing_ranks"], run["score"], len(run["gpus"])) == ([1], 0.25, 1)


@pytest.mark.long
def test_a_bad_file_is_named_in_the_report_and_is_an_error_alone(shell, second):
    os.truncate(second, 5000)
    assert second.name in shell.report().replace(" ", "")
    assert second.name in shell.gssr("analyze", str(second), status=2).stderr


@pytest.mark.long
def test_unknown_columns_tables_events_and_attributes_are_ignored(shell, second):
    def extend(file):
        old = file["gpu"][:]
        new = np.ones(len(old), [("novel", "<f8"), *reversed(old.dtype.descr)])
        for name in old.dtype.names:
            new[name] = old[name]
        replace_table(file, "gpu", data=new)
        file["novel"], file.attrs["novel"] = np.ones(3), "yes"

    before = shell.only_run()
    editing(extend)(second)
    with_placement(novel=1)(second)
    assert shell.only_run() == before
    write_rank(shell.folder / "later", {0: {"sm_active": 0.5}}, events=[{"kind": "novel", "text": "new"}])
    assert shell.only_run("later")["score"] == 0.5


def test_a_missing_column_is_unknown_not_zero(shell, second):
    def drop_power(file):
        kept = [(name, file["gpu"].dtype[name]) for name in file["gpu"].dtype.names if name != "power_w"]
        replace_table(file, "gpu", data=file["gpu"].astype(np.dtype(kept))[:])

    editing(drop_power)(second)
    run = shell.only_run()
    assert [(gpu["mean"].get("power_w"), gpu["energy_j"]) for gpu in run["gpus"]] == [(100, 1000), (None, None)]
    assert run["score"] == 0.5


def test_rows_that_a_failed_write_left_are_no_samples(shell, second):
    def tear(file):
        torn = file["gpu"][-1:]
        torn["time"], torn["sm_active"], torn["whole"] = 9.75, 0, 0
        file["gpu"][-1:] = torn
        file["gpu"].resize((len(file["gpu"]) + 300,))

    editing(tear)(second)
    gpu = shell.only_run()["gpus"][1]
    assert (gpu["samples"], gpu["recorded_s"], gpu["mean"]["sm_active"]) == (19, 9.5, 0.75)


@pytest.mark.long
def test_a_growing_file_is_read_as_far_as_it_goes(shell, driver):
    process = shell.begin()
    shell.wait_for_rows(lambda rows: rows["sm_active"] > 0)
    early, seen = shell.only_run(), len(table(shell.files()[0], "gpu"))
    shell.wait_for_rows(lambda rows: len(rows) > seen)
    later = shell.only_run()
    assert shell.finish(process).stderr == ""
    assert [run["ranks"]["incomplete"] for run in (early, later, shell.only_run())] == [1, 1, 0]
    assert (early["duration_s"] < later["duration_s"], later["score"]) == (True, approx(0.6))
    assert any("may still be running" in note for note in later["notes"])


@pytest.mark.long
@pytest.mark.parametrize("state", ["closed", "killed"])
def test_damage_to_any_bytes_gives_a_message_or_possible_numbers(shell, driver, state):
    process = shell.begin()
    shell.wait_for_rows(lambda rows: rows["sm_active"] > 0)
    killed = shell.files()[0].read_bytes()
    shell.finish(process)
    original = killed if state == "killed" else shell.files()[0].read_bytes()
    used = np.flatnonzero(np.frombuffer(original, "u1")).tolist()
    pick = random.Random(state)
    for number in range(150):
        data = bytearray(original)
        for at in pick.sample(used, pick.choice([1, 4, 30])):
            data[at] = pick.choice([0, 0x7F, 0xFF, pick.randrange(256)])
        (path := shell.folder / f"{number}.h5").write_bytes(data[: pick.choice([None, None, pick.choice(used)])])
        os.utime(path, (0, 0))
    # One process, as starting the command for each would take a minute.
    each = "from gssr.cli import main\nimport sys\nfor n in range(150):\n"
    each += "    sys.argv[1:] = ['analyze', f'{n}.h5', '--json', f'{n}.json']\n    assert main() in (0, 2)"
    done = shell.run(PYTHON, "-c", each)
    read = {path.stem: json.loads(path.read_text())["runs"] for path in shell.folder.glob("*.json")}
    assert 5 < len(read) < 145
    assert {*read, *re.findall(r"(\d+)\.h5", done.stderr)} == set(map(str, range(150)))
    for (run,) in read.values():
        shares = [run["score"], run["coverage"], *(gpu["mean"].get("sm_active") for gpu in run["gpus"])]
        assert all(share is None or 0 <= share <= 1 for share in shares)
        assert (run["energy_j"] or 0) >= 0


def test_the_manuals_pandas_snippet(shell, second):
    snippet = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
    show = "import sys; print(len(gpu), gpu.sm_active.mean(), gpu.temp_c.count(), 'gssr' in sys.modules)"
    assert shell.run(PYTHON, "-c", f"path = {str(second)!r}\n{snippet}\n{show}").stdout == "20 0.75 0 False\n"


def test_the_manual_names_every_part_of_a_file(second):
    with h5py.File(second) as file:
        names = {*file, *file.attrs, *json.loads(file.attrs["placement"]), *(kind.value for kind in Kind)}
    names |= {column.name for name, columns in TABLES.items() if name not in ("gpu", "host") for column in columns}
    assert names - set(re.findall(r"`(\w+)`", MANUAL)) == set()


@pytest.mark.long
def test_a_format_1_recording_gives_its_known_values(shell):
    shutil.copytree(FORMAT_1, shell.folder / "profile_out")
    run = shell.only_run()
    assert (run["label"], run["job"], run["step"], run["source"]) == ("stand-in driver", "4711", "0", "gpm")
    assert (run["ranks"], run["exit_codes"]) == ({"expected": 2, "found": 2, "incomplete": 0}, {"0": 0, "1": 3})
    assert (run["gpus_allocated"], run["duration_s"]) == (2, approx(4, abs=0.1))
    assert (run["score"], run["coverage"]) == (approx(0.5, abs=0.005), approx(1, abs=0.01))
    assert run["energy_j"] == approx((250 + 450) * 4, rel=0.02)
    for gpu, (index, sm, watts) in zip(run["gpus"], [(0, 0.3, 250), (1, 0.7, 450)], strict=True):
        assert (gpu["host"], gpu["uuid"], gpu["rank"]) == ("n1", uuid(index, 1), index)
        known = {"sm_active": sm, "power_w": watts, "gpu_util": 0.9, "mem_used_bytes": 10 * 2**30, "temp_c": 61}
        assert {name: gpu["mean"][name] for name in known} == approx(known)
    assert "stand-in driver" in shell.report()


def test_new_files_keep_every_column_of_format_1(second):
    with h5py.File(min(FORMAT_1.glob("*.h5"))) as old, h5py.File(second) as new:
        assert set(old.attrs) <= set(new.attrs)
        for name in old:
            assert [column for column in old[name].dtype.descr if column not in new[name].dtype.descr] == []
