"""Tables under a script's own header."""

import pickle
import subprocess
import sys
from datetime import timedelta

import pandas as pd
import pytest

from gssr import GssrError, analyze
from gssr.importers.options import ImportOptions
from gssr.importers.text.columns import field_of
from gssr.metrics import GPU_METRICS
from gssr.pipeline import analyze as analyze_paths
from gssr.runs.request import Request
from gssr.runs.selection import GpuChoice, Selection
from tests.support.foreign import BEGAN, MEMORY, MIB, POWER, ROUNDS, SM, SMI, UTIL, assert_whole, query, record

ALL = (*SMI, "sm_active")


def frame(names, share=1, **more):
    """Time, index, utilisation in percent, SM activity as a fraction times `share`, MiB and watts."""
    rows = [
        (BEGAN.timestamp() + n, gpu, UTIL[n, gpu], round(SM[n, gpu] * share, 4), MEMORY[n, gpu], POWER[n, gpu])
        for n in range(ROUNDS)
        for gpu in (0, 1)
    ]
    return pd.DataFrame(rows, columns=names.split(",")).assign(**more)


def columns_note(run):
    (note,) = [note for note in run.notes if note.startswith("Columns used")]
    return note


@pytest.mark.parametrize("separator", [",", "\t", " ", ";"])
@pytest.mark.parametrize(
    ("names", "share"),
    [
        ("timestamp,index,utilization.gpu,sm_active,memory.used,power.draw", 1),
        ("TimeStamp,EntityId,GPUTL,SMACT,FBUSD,POWER", 1),
        ("time,gpuId,DCGM_FI_DEV_GPU_UTIL,DCGM_FI_PROF_SM_ACTIVE,DCGM_FI_DEV_FB_USED,DCGM_FI_DEV_POWER_USAGE", 1),
        ("ts,gpu,gpu_util_pct,sm_active_pct,mem_used_mib,power_w", 100),
        ("unix_time,device,gpuUtilization,smActive,vram_used_mb,power_watts", 100),
        ("Time,GPU_ID,GPU_Usage,SM_Activity(%),GPU_Memory(MB),Power(W)", 100),
    ],
)
def test_names_and_separators(read, names, share, separator):
    table = frame(names, share)
    run = read(table.to_csv(sep=separator, index=False))
    assert_whole(run, ALL)
    assert run.score_basis == "sm_active"
    assert_whole(read(table.to_csv(sep=separator, index=False, header=False), columns=names), ALL)


@pytest.mark.parametrize("metric", GPU_METRICS)
def test_each_of_gssrs_own_names_is_known(metric):
    assert field_of(metric).target == metric


def test_gssrs_own_names_have_its_own_units(read):
    table = frame("time,gpu,gpu_util,sm_active,mem_used_bytes,power_w", tensor_active=0.25)
    table["gpu_util"] /= 100
    table["mem_used_bytes"] *= MIB
    run = read(table.to_csv())
    assert_whole(run, ALL)
    assert run.mean["tensor_active"] == pytest.approx(0.25)
    assert "`gpu_util` as gpu_util (fraction, judged by its values)" in columns_note(run)


def test_the_unit_of_a_share_is_judged_by_the_whole_file(read, monkeypatch):
    monkeypatch.setattr("gssr.importers.text.source._BLOCK_BYTES", 100)
    monkeypatch.setattr("gssr.importers.text.source._HEAD_BYTES", 100)
    rows = "".join(f"{n},{0.5 if n < 50 else 80}\n" for n in range(100))
    assert read("time,gpu_util\n" + rows).score == pytest.approx(0.4025)


def test_it_says_which_columns_were_used_and_which_were_not(read):
    table = frame("ts,gpu,util,sm_active,mem_used_mb,power_mw", fan=30, temp_c=None, loss=2.5)
    assert columns_note(read(table.to_csv(index=False))) == (
        "Columns used: `ts` as time, `gpu` as index, `util` as gpu_util (%), "
        "`sm_active` as sm_active (fraction, judged by its values), `mem_used_mb` as mem_used_bytes (MiB), "
        "`power_mw` as power_w (mW). Columns without values: `temp_c`. Columns ignored: `fan`, `loss`."
    )


@pytest.mark.parametrize("name", ["gpu_mem", "memory [%]", "mem_used_pct", "cpu_temp", "energy", "usage"])
def test_a_name_that_could_mean_something_else_is_ignored(name):
    assert field_of(name) is None


def test_tables_of_spaces_with_several_words_in_a_cell(read):
    table = frame("time,gpu,util [%],sm_active,mem_used [MiB],power [W]")
    table["time"] = [f"{BEGAN + timedelta(seconds=row // 2):%F %T}" for row in table.index]
    assert_whole(read(table.assign(name="NVIDIA H100 80GB HBM3").to_string(index=False)), ALL)
    assert_whole(read(table[table.columns[::-1]].to_string(index=False)), ALL)
    assert_whole(read(query().replace(",", "")), SMI)
    titled = frame("Time,GPU ID,GPU Util (%),SM Active,Memory Used (MiB),Power (W)")
    assert_whole(read(titled.to_string(index=False, col_space=22, float_format="{:.2f}".format)), ALL)


@pytest.mark.parametrize("cell", ["cuda:{}", "GPU-{}3f1b2c4d", "NVIDIA H200"])
def test_a_device_column_holds_an_index_a_uuid_or_a_model(read, cell):
    table = frame("time,device,gpu_util,sm_active,mem_used,power")
    assert_whole(read(table.assign(device=table["device"].map(cell.format)).to_csv(index=False)), ALL)


def test_columns_for_each_gpu(read):
    table = frame("time,gpu,util,sm_active,mem_used_mb,power_w").pivot(index="time", columns="gpu")
    table.columns = [f"gpu{gpu}_{name}" for name, gpu in table.columns]
    assert_whole(read(table.to_csv()), ALL)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("time", lambda n: f"{1.7e9 + n:.4f}"),
        ("time", lambda n: f"{1.7e9 + n:.0f}"),
        ("time", lambda n: f"{1.7e9 + n:.18e}"),
        ("time", lambda n: f"09:15:{n:02}"),
        ("time", lambda n: f"31 Jan 09:15:{n:02}"),
        ("elapsed_ms", lambda n: 1000 * n),
        ("Time(s)", lambda n: f"{n}s"),
    ],
)
def test_a_time_beside_one_reading(read, name, cell):
    run = read(f"{name},GPU_Usage\n" + "".join(f"{cell(n)},{50 + 50 * (n % 2)}\n" for n in range(20)))
    assert (run.gpus[0].samples, run.duration_s, run.score) == pytest.approx((20, 20, 0.75))


def test_a_line_break_within_a_cell(read):
    rows = "".join(f'{n},"80\n","250\n260"\n' for n in range(9))
    run = read("time,gpu_util,power_w\n" + rows.replace('"80\n"', "80"))
    assert run.mean == {"gpu_util": 0.8} and "without values: `power_w`" in columns_note(run)
    assert read("time,gpu_util,power_w\n" + rows.replace('"250\n260"', "250")).mean == {"gpu_util": 0.8, "power_w": 250}


def test_the_order_of_day_and_month_comes_from_the_whole_file(read):
    rows = "".join(f"{day}/02/2024 12:00:00,50\n" for day in range(1, 15))
    assert read("time,gpu_util\n" + rows).duration_s == 14 * 86400


@pytest.mark.parametrize(
    ("text", "columns", "cause", "helps"),
    [
        ("a,b,c\n" + "1,2,3\n" * 5, None, "names in its header, `a,b,c`", True),
        (query(header=False), "timestamp,utilization.gpu", "rows have 6 columns, but --columns names 2", False),
        ("1 0 55\n" * 5, "time,gpu_util", "rows have 3 columns, but --columns names 2", False),
        ("1 0 55\n" * 5, None, "no header names the columns", True),
        ("GPU usage of job 4711\nGPU 0 is at 55% and has 3000 MiB used\n" * 5, None, "no table of GPU readings", False),
        ("======NVSMI LOG======\nGPU 00000000:01:00.0\n    Gpu : 5 %\n", None, "nvidia-smi -q", False),
        ("# gpu pid type sm mem\n" + "  0 123 C 50 20\n" * 5, None, "lists processes", False),
        ('{"loss": 1.5, "_timestamp": 1700000000}\n', None, "not W&B's system metrics", False),
        (record()[:30], None, "header is not whole", False),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_refusal_offers_columns_only_where_that_helps(read, text, columns, cause, helps):
    with pytest.raises(GssrError) as caught:
        read(text, columns=columns)
    first, second = str(caught.value).split("\n")
    assert cause in first and ("--columns" in second) == helps


@pytest.mark.long
def test_an_export_of_gssr_is_not_read_back(shell):
    (shell.folder / "gpu.csv").write_text(query())
    shell.gssr("analyze", "gpu.csv", "--export", "export.csv")
    with pytest.raises(GssrError, match="an export of gssr"):
        analyze(shell.folder / "export.csv")


@pytest.mark.long
def test_run_files_and_gssr_records_files_are_analysed_without_pandas(tmp_path):
    (tmp_path / "proc_0.csv").write_text(record())
    code = "import sys, gssr; [gssr.analyze(path) for path in sys.argv[1:]]; sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-W", "ignore", "-c", code, "tests/data/format_1", tmp_path], check=True)


def test_an_import_cut_to_some_gpus_and_times_can_go_to_another_process(tmp_path):
    (tmp_path / "log").write_text(query())
    request = Request(ImportOptions(most_rows=16), Selection(gpus=(GpuChoice.parse("1"),)))
    (result,) = analyze_paths([tmp_path / "log"], request).results
    (file,) = pickle.loads(pickle.dumps(result.run.files))
    (rows,) = file.reread(0, 5).read("gpu")
    assert rows["gpu_util"] == pytest.approx(UTIL[:5, 1] / 100)


@pytest.mark.long
def test_files_read_in_parallel_give_the_same_result(shell):
    (shell.folder / "logs").mkdir()
    for node in range(3):
        (shell.folder / f"logs/n{node}.csv").write_text(query() + "The job says something.\n" * 130_000)
    (shell.folder / "logs/empty.csv").write_text(query().splitlines()[0] + "\n")
    serial, parallel = (shell.gssr("analyze", "logs", "--json", "-", "--jobs", jobs) for jobs in "12")
    assert (parallel.stdout, parallel.stderr) == (serial.stdout, serial.stderr)
    assert "logs/empty.csv" in parallel.stderr and '"gpus_allocated": 6' in parallel.stdout


@pytest.mark.parametrize("index", ["always 0", "the row's number"])
def test_of_two_columns_for_the_index_the_one_that_tells_gpus_apart_counts(read, index):
    table = frame("timestamp,gpu,utilization.gpu,sm_active,memory.used,power.draw")
    if index == "always 0":
        table["index"] = 0
    else:
        table = table.rename(columns={"gpu": "index"}).assign(gpu_id=range(len(table)))
    assert_whole(read(table.to_csv(index=False)), ALL)


def two_columns(header, cell):
    return header + "\n" + "".join(f"{BEGAN + timedelta(seconds=n):%Y/%m/%d %X.250}, {cell}\n" for n in range(ROUNDS))


def test_a_plain_variant_of_power_draw_is_enough(read):
    assert read(two_columns("timestamp,power_draw_W", 250)).gpus[0].mean["power_w"] == 250


def test_a_header_that_may_be_any_devices_is_refused_with_the_option_that_reads_it(read):
    text = two_columns("timestamp, utilization", "40 %")
    with pytest.raises(GssrError, match=r"add: --columns=timestamp,utilization$"):
        read(text)
    assert read(text, columns="timestamp,utilization").score == pytest.approx(0.4)
    with pytest.raises(GssrError, match="its rows have 2 columns, but --columns names 3"):
        read(text, columns="timestamp,index,utilization.gpu")


def test_a_name_that_comes_twice_in_the_option_is_pointed_out(read):
    text = two_columns("timestamp,GPU0,GPU1", "200, 300")
    assert any("gpu0." in note for note in read(text, columns="timestamp,power.draw,power.draw").notes)
    gpus = read(text, columns="timestamp,gpu0.power.draw,gpu1.power.draw").gpus
    assert [gpu.mean["power_w"] for gpu in gpus] == [200, 300]
