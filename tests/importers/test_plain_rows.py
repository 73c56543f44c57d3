"""The quick way through gssr-record's files gives what the careful way gives."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from gssr.importers.downsample import groups
from gssr.importers.text import table
from gssr.importers.text.plain_rows import NotPlain, PlainRows
from gssr.pipeline import analyze
from gssr.report.json import to_json

FIELDS = {"DEV_GPU_UTIL": "{:.0f}", "PROF_SM_ACTIVE": "0.{:02.0f}", "DEV_POWER_USAGE": "{:.2f}"}
DAMAGE = ("", "-", ".", ",", "\n", " ", "e", "N/A", '"', "1.", "\r", "é", "9" * 20)


@pytest.mark.parametrize("seed", range(20))
def test_the_numbers_are_those_that_numpy_reads(seed):
    random = np.random.default_rng(seed)
    decimals = random.integers(0, 4, random.integers(1, 6))
    rows = 10 ** random.uniform(-3, random.integers(1, 12), (random.integers(1, 50), len(decimals)))
    text = "".join(",".join(f"{x:.{n}f}" for x, n in zip(row, decimals, strict=True)) + "\n" for row in rows)
    expected = np.loadtxt(io.StringIO(text), delimiter=",", ndmin=2).T
    plain, some = PlainRows(text, len(decimals)), np.flatnonzero(random.random(len(rows)) < 0.2)
    assert [plain.column(at).tolist() for at in range(len(decimals))] == expected.tolist()
    assert [plain.column(at, some).tolist() for at in range(len(decimals))] == expected[:, some].tolist()


@pytest.mark.parametrize("row", ["1,", "1,2,3", "1\n2", "1,-2", "1,2.5", "1,2e3", "1, 2", "1,.", "1," + "9" * 16, ""])
def test_any_other_row_is_left_to_the_careful_way(row):
    with pytest.raises(NotPlain):
        PlainRows(f"10,200\n{row}\n30,400\n", 2).column(1)


@pytest.mark.parametrize("usual", ["200", "2.25", "123456789.25"])
@pytest.mark.parametrize(
    "cell", ["", "2,3", "1\n2", "-2", "2.5", "2e3", " 2", ".", "2.", ".25", "1.2.25", "2/25", "9" * 16]
)
def test_any_other_cell_is_left_to_the_careful_way(usual, cell):
    for rows in ([cell, usual], [usual, cell]):
        with pytest.raises(NotPlain):
            PlainRows("".join(f"1,{row}\n" for row in rows), 2).column(1)


@pytest.mark.parametrize("seed", range(10))
def test_rows_are_grouped_as_pandas_groups_them(seed):
    random = np.random.default_rng(seed)
    keys = random.choice(random.integers(-1, 10**seed + 1, 9), random.integers(0, 300))
    expected = [(key, rows.tolist()) for key, rows in sorted(pd.Series(keys).groupby(keys).indices.items())]
    assert [(key, rows.tolist()) for key, rows in groups(keys)] == expected


@pytest.mark.parametrize("seed", range(12))
def test_a_file_gives_the_same_result_either_way(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    names = [f"DCGM_FI_{field}_{statistic}" for field in FIELDS for statistic in ("min", "avg", "max")]
    text = ",".join(["timestamp", "gpuId", *names]) + "\n"
    for row in range(200):
        cells = [form.format(max(0, random.integers(-20, 100))) for form in FIELDS.values() for _ in range(3)]
        text += ",".join([str(row // 2 + 1), str(row % 2), *cells]) + "\n"
    for at in random.integers(400, len(text), seed % 4):
        text = text[:at] + random.choice(DAMAGE) + text[at + 1 :]
    (tmp_path / "proc_0.csv").write_text(text[: len(text) - seed % 3 * 4])
    monkeypatch.setattr("gssr.importers.text.source._BLOCK_BYTES", 1000)
    read_plain, were_plain = table.Table._read_plain, []

    def watched(*arguments):
        batches = read_plain(*arguments)
        were_plain.append(bool(batches))
        return batches

    results = []
    for reader in (watched, lambda *_: []):
        monkeypatch.setattr(table.Table, "_read_plain", reader)
        results.append(json.loads(to_json(analyze([tmp_path]))))
    assert results[0] == results[1]
    assert sum(were_plain) > 5
