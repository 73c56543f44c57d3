"""The report's pages: what they say, and that no word covers another or leaves the page."""

import io
import itertools
import re
import subprocess

import numpy as np
import pypdf
import pytest
from PIL import Image

from gssr.report.document import Document, Heading, Line, Pairs, Section, Table, Text, TimeChart
from gssr.report.pdf.axes import value_ticks
from gssr.report.pdf.render import count_pages, render
from tests.support.command import pdf_text, require
from tests.support.foreign import query
from tests.support.synthetic import write_rank

_WORD = re.compile(r'<word xMin="([-\d.]+)" yMin="([-\d.]+)" xMax="([-\d.]+)" yMax="([-\d.]+)">(.*?)</word>')


def misplaced_words(path):
    pages = subprocess.run(["pdftotext", "-bbox", path, "-"], capture_output=True, text=True, check=True).stdout
    found = []
    for number, page in enumerate(pages.split("<page ")[1:], 1):
        words = sorted((*map(float, box), text) for *box, text in _WORD.findall(page))
        if len(words) < 40:
            found.append((number, "almost empty"))
        found += [(number, w[4]) for w in words if w[0] < 30 or w[2] > 565 or w[1] < 15 or w[3] > 822]
        for at, word in enumerate(words):
            beside = itertools.takewhile(lambda other, word=word: other[0] < word[2] - 1, words[at + 1 :])
            found += [(number, word[4], o[4]) for o in beside if min(word[3], o[3]) - max(word[1], o[1]) > 2.5]
    return found


def pages_of(path):
    return [" ".join(page.extract_text().split()) for page in pypdf.PdfReader(path).pages]


@pytest.mark.long
@pytest.mark.parametrize(("name", "gpus"), [("mixed", 1), ("hang", 8), ("throttling", 72)])
def test_a_scenarios_report(shell, name, gpus):
    screen = " ".join(shell.gssr("demo", "--scenario", name, "--gpus", str(gpus)).stdout.split())
    report = shell.folder / "gssr_demo" / f"{name}.pdf"
    run, pages = shell.only_run("gssr_demo"), pages_of(report)
    assert run["simulated"] and "SIMULATED" in screen and all("SIMULATED" in page for page in pages)
    assert len(pages) <= (5 if gpus == 1 else 8) and "Definitions" in "".join(pages[-2:])
    firsts = [f"working {run['score']:.0%}", *(each["advice"][:25] for each in run["findings"][:1])]
    assert [words for words in firsts if words not in pages[0] or words not in screen] == []
    assert f"{run['score']:.1%} {run['steady']['score']:.1%}" in " ".join(pages)
    assert ("The worst 16 of 72 GPUs" in " ".join(pages)) == (gpus == 72)
    require("pdftotext")
    assert misplaced_words(report) == []


@pytest.mark.long
def test_three_seconds_of_one_gpu_with_long_names(shell):
    header = {"label": "<b>é&$x$</b> " + "long" * 40, "command": ["python", *["--option=value"] * 200]}
    write_rank(shell.folder / "profile_out", {0: {"sm_active": 0.5, "gpu_util": 1}}, 3, header=header, node="n" * 63)
    text = shell.report()
    assert "<b>é&$x$</b>" in text and "too short" in text
    require("pdftotext")
    assert misplaced_words(shell.folder / "report.pdf") == []


@pytest.mark.long
def test_a_job_with_several_steps_gets_an_overview(shell):
    for step, (sm, seconds) in enumerate([(0.8, 90), (0.0, 30)]):
        gpus = {0: {"sm_active": sm, "gpu_util": float(sm > 0)}}
        write_rank(shell.folder / "profile_out", gpus, seconds, start=100 * step, step=str(step))
    screen = shell.gssr("analyze", "profile_out", "--report").stdout
    assert "Job 7: overview of 2 steps" in screen and "working 60%, unused GPUs 25%" in screen
    reports = [pdf_text(path) for path in shell.folder.glob("*.pdf")]
    assert ["Overview of job 7" in text and "working 60%" in text for text in reports] == [True, True]


@pytest.mark.parametrize("lines_before", range(44, 58, 2))
def test_a_heading_stays_with_the_start_of_its_table_and_a_long_table_fills_the_page(lines_before):
    table = Table(["Name", "Value"], [[f"row{number}.", "1"] for number in range(40)], "Title", "Caption.")
    second = Section("Second", [Text("Introduction.", "caption"), Heading("Heading"), table])
    document = Document("Report", [Section("First", [Text("line")] * (lines_before - 10)), second])
    pages = pages_of(io.BytesIO(render(document)))
    (page,) = (page for page in pages if "Second" in page)
    assert "Second Introduction. Heading Title Caption. Name Value row0. 1 row1. 1" in page
    assert len(pages) == count_pages(document) == 2
    assert ("Second" in pages[0]) == (lines_before < 54)


@pytest.mark.long
def test_a_named_pdf_needs_no_flag_and_holds_all_runs(shell):
    for job, source in (("1", "simulate"), ("2", "auto")):
        header = {"label": f"run{job}", "requested_source": source}
        write_rank(shell.folder / "profile_out", {0: {"sm_active": 0.5}}, header=header, job=job, start=20 * int(job))
    assert shell.gssr("analyze", "profile_out", "-s", "-o", "all.pdf").stdout == "Report: all.pdf\n"
    outline = pypdf.PdfReader(shell.folder / "all.pdf").outline
    assert [entry.title[:11] for entry in outline[::2]] == ["run1, job 1", "run2, job 2"]
    pages = pages_of(shell.folder / "all.pdf")
    assert all(("SIMULATED" in page) == ("run1" in page) != ("run2" in page) for page in pages)


def test_minor_notes_stay_off_the_first_page(shell):
    (shell.folder / "gpu.csv").write_text(query() + "2024/01/31 10:00:00.000, 0, 9x9 %, 5\n")
    shell.gssr("analyze", "gpu.csv", "-o", "report.pdf")
    first, *others = pages_of(shell.folder / "report.pdf")
    assert ["left out" in first, "Columns used" in first, "Columns used" in " ".join(others)] == [True, False, True]


def test_no_text_is_too_long_for_a_row():
    spelled_out = "\N{ROCKET}" * 5000
    table = Table(["Name", *"abcdefghijkl"], [[spelled_out, *["1,000,000"] * 12]])
    document = Document(spelled_out, [Section("Only", [table, Pairs([(spelled_out, spelled_out)])])])
    assert "U0001f680" in pages_of(io.BytesIO(render(document)))[0]


def test_east_asian_names_are_printed_as_they_are():
    name = "训练-くんれん-훈련"
    chart = TimeChart(name, "", [Line(np.arange(5.0), (0, 5))])
    document = Document(name, [Section("Only", [Table(["Name"], [[name]]), chart])])
    (page,) = pages_of(io.BytesIO(render(document)))
    assert page.replace(" ", "").count(name) == 4


def test_ticks_lie_on_the_axis_and_differ():
    random = np.random.default_rng(0)
    for _ in range(2000):
        low = random.choice([-1, 0, 1]) * 10 ** random.uniform(-30, 30)
        high = low + max(abs(low), 1e-30) * 10 ** random.uniform(-9, 3)
        ticks = value_ticks((low, high))
        assert 1 <= len(ticks) == len(set(ticks.values())) <= 6
        for value, label in ticks.items():
            slack = 1e-6 * (high - low)
            assert low - slack <= value <= high + slack
            assert abs(float(label.replace(",", "")) - value) <= 0.001 * (high - low)


def test_a_plot_shows_its_values_at_their_heights_and_its_gaps(tmp_path):
    require("pdftoppm")
    values = np.array([25, np.nan, 100, np.nan, 50.0])
    chart = TimeChart("Plot", "%", [Line(values, (0, 5), colour="#ff0000")], top=100)
    command = ["pdftoppm", "-png", "-r", "200", "-singlefile"]
    png = subprocess.run(command, input=render(Document("", [Section("", [chart])])), capture_output=True, check=True)
    red, green, _ = np.array(Image.open(io.BytesIO(png.stdout)).convert("RGB"), int).transpose(2, 0, 1)
    rows, columns = np.nonzero(red - green > 200)
    fifths = 5 * (columns - columns.min()) / np.ptp(columns)
    assert not ((fifths % 2 > 1.02) & (fifths % 2 < 1.98)).any()
    quarter, whole, half = (rows[np.abs(fifths - middle) < 0.4].mean() for middle in (0.5, 2.5, 4.5))
    assert (quarter - half) / (half - whole) == pytest.approx(0.5, abs=0.03)


@pytest.mark.long
def test_no_sentence_of_the_first_page_comes_again(shell):
    shell.gssr("demo", "--scenario", "mixed", "--gpus", "32")
    first, *others = pages_of(shell.folder / "gssr_demo" / "mixed.pdf")
    findings = shell.only_run("gssr_demo")["findings"]
    assert len(others) < 8 and first.count("Next step:") == first.count("× as fast") == len(findings) == 4
    assert [words for words in first.split(". ") if len(words) > 30 and words in " ".join(others)] == []
    steps = [step for finding in findings for step in finding["advice"].split(". ")]
    assert [step for step in steps if " ".join([first, *others]).count(step) != 1] == []
