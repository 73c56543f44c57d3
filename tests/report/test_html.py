"""`gssr analyze --html`, through the command and in a real browser."""

import html
import json
import re
from dataclasses import replace

import numpy as np
import pytest

from gssr.simulate.record import Simulation
from gssr.simulate.scenarios import scenario
from gssr.store.save import save
from tests.support.browser import chromium
from tests.support.command import pdf_text, wait_for
from tests.support.scripts import add_rows, phase
from tests.support.synthetic import START, write_rank

MARKUP = "<img src=x onerror=alert(1)></script><b>&amp;"
RANGES = "[...document.querySelectorAll('#gpus-over-time .chart')].slice(0, 4).map((p) => p.layout?.xaxis.range)"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def simulate(shell, name, gpus=4):
    for recording in Simulation(replace(scenario(name, gpus), steady_s=300), START).recordings():
        save(recording, shell.folder / "profile_out")


def page_of(shell, *options):
    shell.gssr("analyze", "profile_out", "--html", "-o", "page.html", *options)
    return shell.folder / "page.html"


def draw_all(browser):
    browser.js("dispatchEvent(new Event('beforeprint'))")


def hover(browser, area, across, down=0.5):
    size = area.rect
    browser.js("arguments[0].scrollIntoView({block: 'center'})", area)
    offsets = round((across - 0.5) * size["width"]), round((down - 0.5) * size["height"])
    browser.mouse().move_to_element_with_offset(area, *offsets).perform()
    return browser.text(".tip")


def test_the_page_says_what_the_pdf_does_and_needs_no_network(shell, browser):
    simulate(shell, "mixed")
    browser.open((page := page_of(shell, "--report")).as_uri())
    draw_all(browser)
    run, text, pdf = shell.only_run(), " ".join(browser.text().split()), pdf_text(shell.folder / "page.pdf")
    assert len(run["findings"]) >= 3
    for finding in run["findings"]:
        assert finding["evidence"] in text
        assert finding["advice"] in text
    for words in (browser.text(".verdict p:first-child"), *browser.text("h2").splitlines(), "SIMULATED"):
        assert words in pdf
        assert words in text
    for row in browser.text(".measures tr, .proposal tr").splitlines():
        assert "".join(row.split()) in "".join(pdf.split())
    assert len(browser.find(".js-plotly-plot")) == len(browser.find(".chart")) > 20
    assert browser.errors() == []
    assert browser.requests() == [page.as_uri()]


def test_hover_tells_a_cell_s_reading_and_shows_that_moment_in_other_plots(shell, browser):
    times = np.r_[np.arange(1, 121), np.arange(161, 201)] / 2
    first = {"sm_active": lambda t: np.where(t > 50, 0.8, 0.2), "power_w": lambda t: np.where(t > 50, 600, 100)}
    write_rank(shell.folder / "profile_out", {0: first, 1: {"sm_active": 0.4, "times": times}}, seconds=100)
    browser.open(page_of(shell).as_uri())
    draw_all(browser)
    area = browser.find('.nsewdrag[data-subplot="xy"]')[0]
    assert hover(browser, area, 0.25, 0.25).endswith(" s\nn1:0: 20%")
    assert hover(browser, area, 0.25, 0.75).endswith("n1:1: 40%")
    assert hover(browser, area, 0.7, 0.75).endswith("n1:1: no reading")
    assert re.fullmatch(r"1 min (29|30)[.0-9]* s\nn1:0: 80%", hover(browser, area, 0.9, 0.25))
    assert browser.text("#gpus-over-time output").split("\n") == ["60%", "600 W"]
    assert browser.errors() == []


def test_a_drag_zooms_every_plot_and_a_double_click_goes_back(shell, browser):
    metrics = {"sm_active": 0.8, "tensor_active": 0.4, "power_w": 500, "temp_c": 60}
    write_rank(shell.folder / "profile_out", {0: metrics}, seconds=100)
    browser.open(page_of(shell).as_uri())
    browser.drag_across(browser.find('.nsewdrag[data-subplot="xy"]')[0], 0.2, 0.6)
    browser.js("document.querySelector('#gpus-over-time').scrollIntoView()")
    wait_for(lambda: browser.js(RANGES) == [pytest.approx([20, 60], abs=1)] * 4, "the zoom")

    def gone_back():
        browser.mouse().double_click(browser.find("#gpus-over-time .nsewdrag")[0]).perform()
        return browser.js(RANGES) == [[0, 100]] * 4

    wait_for(gone_back, "the whole run", 0.5)
    assert browser.errors() == []


@pytest.mark.long
def test_a_stall_too_short_for_its_cell_is_marked(shell, browser):
    stalled = dict.fromkeys(("sm_active", "gpu_util"), lambda t: np.where((t > 9000) & (t <= 9008), 0.0, 0.9))
    gpus = {index: stalled if index == 2 else {"sm_active": 0.9, "gpu_util": 0.9} for index in range(4)}
    write_rank(shell.folder / "profile_out", gpus, seconds=20_000, period=1.0)
    browser.open(page_of(shell).as_uri())
    dots = browser.js("document.querySelector('.chart').data.find((trace) => trace.mode === 'markers')")
    assert (dots["x"], dots["y"]) == (pytest.approx([2.5], abs=0.01), [2])
    assert len(browser.find("section:first-of-type .point")) == 1


def test_markup_in_users_text_stays_text(shell, browser):
    header = {"label": MARKUP, "command": ["python", MARKUP, "\x1b[2J"]}
    write_rank(shell.folder / "profile_out", {0: {"sm_active": 0.5}}, header=header, node="<b>n&lt;</b>", job=MARKUP)
    browser.open(page_of(shell).as_uri())
    draw_all(browser)
    assert browser.text("h1") == MARKUP
    assert browser.driver.title.startswith(MARKUP)
    assert "\\x1b[2J" in browser.text()
    assert browser.js("document.querySelector('.ytick text').textContent") == "<b>n&lt;</b>:0"
    assert hover(browser, browser.find('.nsewdrag[data-subplot="xy"]')[0], 0.5).endswith("<b>n&lt;</b>:0: 50%")
    assert browser.find("img") == []
    assert browser.errors() == []


@pytest.mark.long
def test_the_script_s_phases_values_and_lines_are_shown_beside_the_gpus(shell, browser):
    idle_late = dict.fromkeys(("sm_active", "gpu_util"), lambda t: np.where(t > 70, 0.0, 0.9))
    path = write_rank(shell.folder / "profile_out", {0: idle_late}, seconds=100, exit_code=137)
    moments = np.arange(1.0, 100.0)
    stacks = (f"u\t/a/train.py\t{9 if moment > 70 else 5}\t{MARKUP}" for moment in moments)
    spans = [phase(MARKUP, 70, 100), *(phase("", m - 1, m, "step") for m in moments)]
    spans += [phase(stack, m - 1, m, "stack") for m, stack in zip(moments, stacks, strict=True)]
    values = [{"time": m, "value": np.nan if m > 80 else 3 - m / 20, "text": "loss"} for m in moments[9::10]]
    values += [{"time": m, "value": 1.7e308 * (-1) ** m, "text": MARKUP} for m in (10, 21)]
    add_rows(path, spans=spans, values=values)
    browser.open(page_of(shell, "--report").as_uri())
    draw_all(browser)
    text, pdf = browser.text("#the-script"), "".join(pdf_text(shell.folder / "page.pdf").split())
    assert all(words in text for words in ("99 steps, 1.00 s each", "Last stack of rank 0", f"train.py:9\t{MARKUP}"))
    assert len(rows := browser.text("#the-script tbody tr").splitlines()) == 5
    assert all("".join(row.split()) in pdf for row in rows)
    assert browser.text("#the-script figcaption b").splitlines() == ["Step time (s)", "loss", MARKUP]
    hover(browser, browser.find("#the-script .nsewdrag")[0], 0.75)
    assert browser.text("#the-script output").splitlines()[:2] == ["1 s", "-0.5"]
    assert (browser.find("img"), browser.errors()) == ([], [])


@pytest.mark.long
@pytest.mark.parametrize("name", ["gpu_fault", "utilisation_only", "unused_gpu", None])
def test_odd_runs_draw_without_an_error(shell, browser, name):
    simulate(shell, name) if name else write_rank(shell.folder / "profile_out", {}, host={"cpu_cores": 2})
    browser.open(page_of(shell).as_uri())
    draw_all(browser)
    assert shell.only_run()["verdict"] in browser.text(".verdict")
    assert not re.search(r"\b(nan|NaN|None|undefined)\b", browser.text())
    assert browser.errors() == []


@pytest.mark.long
def test_a_thousand_gpus_have_a_row_each_in_under_ten_megabytes(shell):
    noise = np.random.default_rng(0).random
    names = ("sm_active", "gpu_util", "tensor_active", "dram_active", "mem_used_bytes", "power_w")
    gpus = {index: dict.fromkeys(names, lambda t: noise(len(t))) for index in range(64)}
    for rank in range(16):
        write_rank(shell.folder / "profile_out", gpus, seconds=200, node=f"nid{rank:06}", rank=rank, size=16)
    page = page_of(shell)
    maps = [json.loads(html.unescape(text)) for text in re.findall(r'data-heatmap="([^"]*)"', page.read_text())]
    assert [len(each["labels"]) for each in maps] == [1024] * len(names)
    assert page.stat().st_size < 10e6


def test_a_page_replaces_its_earlier_self_and_no_other_file(shell):
    write_rank(shell.folder / "profile_out", {0: {"sm_active": 0.5}})
    for _ in range(2):
        said = shell.gssr("analyze", "profile_out", "--html", "-s", "-o", "pages").stdout
    (page,) = (shell.folder / "pages").iterdir()
    assert said == f"Report: pages/{page.name}\n"
    assert page.suffix == ".html"
    page.write_text("<p>mine</p>")
    assert "add -f" in shell.gssr("analyze", "profile_out", "--html", "-o", "pages", status=2).stderr
    assert page.read_text() == "<p>mine</p>"


def test_without_plotly_it_names_the_line_that_installs_it(shell):
    write_rank(shell.folder / "profile_out", {0: {"sm_active": 0.5}})
    (shell.folder / "plotly.py").write_text("raise ImportError")
    done = shell.gssr("analyze", "profile_out", "--html", env={"PYTHONPATH": shell.folder}, status=2)
    assert (done.stdout, done.stderr) == ("", "gssr: web pages need Plotly\nInstall it with: pip install plotly\n")
