"""What the sections of a run's report say."""

import re
from dataclasses import replace

import numpy as np
import pytest

from gssr.pipeline import analyze
from gssr.report import charts
from gssr.report.document import Advice, Cell, Heatmap, Marks, Text, Tiles, TimeChart, text_in
from gssr.report.sections import WEB_LIMITS, run_document
from gssr.report.subject import Subject
from tests.support.scripts import add_rows, phase
from tests.support.synthetic import write_rank


def sections_of(folder):
    (result,) = analyze([folder]).results
    return {section.title: section.blocks for section in run_document(Subject(result)).shown_sections}


def after(seconds, before, then):
    return lambda t: np.where(t > seconds, then, before)


def ratings(folder):
    table = sections_of(folder)["Figures for a proposal"][-1]
    assert "This is not CSCS's report" in table.caption
    return [[cell.text if isinstance(cell, Cell) else cell for cell in row[1:5]] for row in table.rows]


def test_the_four_figures_are_rated_for_the_whole_run_and_after_the_start(tmp_path):
    metrics = {
        "gpu_util": after(60, 0.0, 0.9),
        "tensor_active": after(60, 0.0, 0.2),
        "fp32_active": after(60, 0.0, 0.1),
        "power_w": after(60, 80, 580),
    }
    write_rank(tmp_path, {0: metrics, 1: metrics}, seconds=100)
    assert ratings(tmp_path) == [
        ["40.0%", "acceptable", "–", ""],
        ["36.0%", "improve", "90.0%", "good"],
        ["12.0%", "improve", "30.0%", "good"],
        ["280 W", "acceptable", "580 W", "good"],
    ]


def test_a_value_on_a_threshold_gets_the_lower_rating_and_a_missing_one_gets_none(tmp_path):
    write_rank(tmp_path, {0: {"gpu_util": 0.5, "power_w": 100}}, seconds=100)
    assert ratings(tmp_path) == [
        ["0.0%", "poor", "–", ""],
        ["50.0%", "improve", "–", ""],
        ["–", "not recorded", "–", ""],
        ["100 W", "poor", "–", ""],
    ]


def test_a_caption_gives_the_run_s_numbers_and_a_flat_plot_is_left_out(tmp_path):
    metrics = {"sm_active": after(50, 0.8, 0.9), "fp32_active": after(50, 0.1, 0.2), "temp_c": 60, "power_w": 500}
    write_rank(tmp_path, {0: metrics, 1: metrics}, seconds=100)
    sections = sections_of(tmp_path)
    blocks = sections["GPUs over time"]
    captions = {block.title: block.caption for block in blocks if isinstance(block, TimeChart)}
    assert captions == {"Activity": "Mean: SM 85.0%.", "Other pipes": "Mean: FP32 15.0%."}
    assert blocks[-1] == Text(
        "These hardly changed in the steady state, so only their means are given: "
        "Power 500 W of 700 W; Temperature 60 °C."
    )
    assert "Heatmaps" not in sections


def test_the_strip_colours_the_run_by_cause_in_the_colours_of_the_bar(tmp_path):
    write_rank(tmp_path, {0: {"sm_active": after(40, 0.0, 0.9), "gpu_util": after(40, 0.0, 1.0)}}, seconds=100)
    blocks = sections_of(tmp_path)["Summary"]
    (heatmap,) = (block for block in blocks if isinstance(block, Heatmap))
    bar = {part.name: part for part in blocks[3].parts}
    layers = {layer.name: layer for layer in heatmap.strip}
    assert layers.keys() == bar.keys()
    for name, layer in layers.items():
        assert (layer.colour, layer.shares.mean()) == (bar[name].colour, pytest.approx(bar[name].share, abs=0.01))
    assert layers["start-up"].shares[[10, 150]] == pytest.approx([1, 0])


def trained(folder):
    """Two minutes of training, with an evaluation in which the GPU idles."""

    def level(busy):
        return lambda t: np.where((t > 50) & (t < 70), 0.0, busy)

    path = write_rank(folder, {0: {"sm_active": level(0.9), "gpu_util": level(1.0)}}, seconds=120)
    seconds = [second for second in range(1, 120) if not 50 < second <= 70]
    steps = [
        phase("", second - 1, second, "step", steps_so_far=number, samples_so_far=32.0 * number)
        for number, second in enumerate(seconds, 1)
    ]
    logged = {"loss": lambda t: 3.7 - t / 1000, "epoch": lambda t: t / 120, "eval_runtime": lambda t: 3 + t / 100}
    values = [{"time": second, "value": logged[name](second), "text": name} for second in seconds for name in logged]
    add_rows(path, spans=[*steps, phase("evaluation", 50, 70), phase("warm-up", 1, 20)], values=values)
    return sections_of(folder)


def test_the_first_page_has_the_throughput_the_gain_and_one_step(tmp_path):
    sections = trained(tmp_path)
    (tiles,) = (block for block in sections["Summary"] if isinstance(block, Tiles))
    rate, name = tiles.figures[0]
    assert (float(rate), name) == (pytest.approx(32 * 99 / 119, rel=0.02), "samples per second in the steady state")
    assert not any("recorded" in name or "accounted" in name for _, name in tiles.figures)
    (brief,) = (block for block in sections["Summary"] if isinstance(block, Advice))
    assert re.fullmatch(r"Without it, the job would run an estimated 1\.(19|2)× as fast\.", brief.evidence)
    assert brief.remedy == "Evaluate less often or on fewer samples, or compute the metrics in a CPU job."


def test_plots_show_what_changes_and_each_phase_has_one_colour(tmp_path):
    plots = {block.title: block for block in trained(tmp_path)["The script"] if isinstance(block, TimeChart)}
    assert list(plots) == ["Step time", "loss"]
    assert plots["loss"].value_range == pytest.approx((3.57, 3.71), abs=0.01)
    assert plots["Step time"].value_range[0] == 0
    marks = plots["loss"].marks
    assert list(marks.shades.values()) == [[(1, 20)]]
    assert [spans[0] for spans in marks.ribbon.values()] == [pytest.approx((50, 70), abs=1)]


def test_time_that_was_not_recorded_is_named(tmp_path):
    times = np.r_[np.arange(1, 101), np.arange(151, 201)] / 2
    write_rank(tmp_path, {0: {"sm_active": 0.9, "times": times}}, seconds=100)
    (tiles,) = (block for block in sections_of(tmp_path)["Summary"] if isinstance(block, Tiles))
    assert ("0.0278", "GPU-hours, of which 25% were not recorded") in tiles.figures


def test_ranks_that_share_their_cpus_are_drawn_with_their_share(tmp_path):
    host = {"cpu_cores": after(50, 0.5, 1.0), "cpus_allowed": 2}
    for rank in range(2):
        write_rank(tmp_path, {rank: {"sm_active": 0.9}}, 100, host=host, rank=rank, size=2, node_cpus=2)
    (plot,) = (block for block in sections_of(tmp_path)["Hosts over time"] if isinstance(block, TimeChart))
    assert (plot.limit, plot.caption.endswith("a rank's share, 1.00 cores.")) == (1, True)


def test_only_the_terms_in_use_are_defined(tmp_path):
    def terms(name, metrics):
        write_rank(tmp_path / name, {0: metrics}, seconds=100)
        return {term for term, _ in sections_of(tmp_path / name)["Definitions"][0].rows}

    with_occupancy = terms("with", {"sm_active": 0.9, "sm_occupancy": after(50, 0.2, 0.4)})
    assert with_occupancy - terms("without", {"sm_active": 0.9}) == {"Warp"}


@pytest.mark.parametrize("score", [{"sm_active": 0.9}, {}], ids=["with a score", "without"])
@pytest.mark.parametrize(("most_rows", "row"), [(4, "one GPU"), (2, "the least typical of 2 GPUs")])
def test_what_a_heatmap_s_row_is_is_said_once(tmp_path, score, most_rows, row):
    write_rank(tmp_path, {gpu: {"power_w": 100 * gpu + 100, "mem_used_bytes": 9e9, **score} for gpu in range(4)}, 100)
    (result,) = analyze([tmp_path]).results
    limits = replace(WEB_LIMITS, heatmap_rows=most_rows, flat_plots=True)
    assert re.findall("Each row[^,]*", text_in(run_document(Subject(result), limits))) == [
        f"Each row of a heatmap is {row}"
    ]


def test_the_first_page_gives_the_exit_status_and_the_bound_once(tmp_path):
    write_rank(tmp_path, {0: {"gpu_util": 0.9}}, seconds=100, exit_code=143)
    page = text_in(sections_of(tmp_path)["Summary"])
    assert (page.count("exit status 143"), page.count("upper bound"), page.count("No SM counters")) == (1, 1, 1)


def test_a_band_is_that_of_numpy_s_percentiles_also_with_gaps():
    random = np.random.default_rng(0)
    for members in (2, 3, 11):
        rows = np.where(random.random((members, 200)) < 0.4, np.nan, random.random((members, 200)))
        (line,) = charts.time_chart("", [charts.Curve("", "power_w", rows, (0, 1))], Marks()).lines
        expected = charts.ignoring_gaps(np.nanpercentile, rows, [50, 10, 90], axis=0)
        np.testing.assert_allclose(line.rows, expected)
