"""`gssr.analyze` holds what `analyze --json` does."""

import inspect
import json
from dataclasses import fields, is_dataclass, replace
from types import NoneType, UnionType
from typing import get_args, get_origin

import pytest

from gssr import GssrError, analyze, load
from gssr.api import results
from gssr.simulate.record import Simulation
from gssr.simulate.scenarios import scenario
from gssr.store.save import save
from tests.support.synthetic import START, write_rank


def check(kind, typed, plain, where, seen):
    """That `typed` has every key of `plain`, with the same value and of the declared type."""
    members = get_args(kind)
    if isinstance(kind, UnionType):
        if plain is None:
            assert typed is None and NoneType in members, where
        else:
            check(members[0], typed, plain, where, seen)
    elif is_dataclass(kind):
        seen.add(kind)
        assert type(typed) is kind, where
        assert not set(plain) - {member.name for member in fields(kind)}, f"{kind.__name__} lacks keys of {where}"
        for member in fields(kind):
            check(member.type, getattr(typed, member.name), plain.get(member.name), f"{where}.{member.name}", seen)
    elif get_origin(kind) in (list, dict):
        assert type(typed) is get_origin(kind) and len(typed) == len(plain), where
        for key in plain if isinstance(plain, dict) else range(len(plain)):
            check(members[-1], typed[key], plain[key], f"{where}[{key}]", seen)
    else:
        assert typed == plain and type(typed) in (kind, *[int] * (kind is float)), where


def test_every_key_of_the_json_has_a_field_of_its_type(shell):
    for number, name in enumerate(("mixed", "gpu_fault", "utilisation_only")):
        for file in Simulation(replace(scenario(name, 2), seed=number), START).recordings():
            sliced = replace(file.devices[0], mig_parent="GPU-0", mig_instance=1, mig_share=0.5)
            save(replace(file, devices=[sliced]) if number == 2 else file, shell.folder)
    write_rank(shell.folder, {}, exit_code=None, size=2)
    (shell.folder / "empty.h5").touch()
    plain = json.loads(shell.gssr("analyze", shell.folder, "--json", "-").stdout)
    with pytest.warns(UserWarning, match="skipped .*empty.h5") as warned:
        typed = analyze(shell.folder)
    assert warned[0].filename == __file__
    check(results.Analysis, typed, plain, "json", seen := set())
    of_scripts = {results.Workload, results.Value, results.Phase}
    assert seen | of_scripts == set(filter(is_dataclass, vars(results).values()))
    assert all(run.workload is None for run in typed.runs)


def test_the_workload_is_typed(tmp_path, monkeypatch):
    workload = {"steps": 12, "step_time_s": 2.9, "values": {"loss": {"count": 12, "last": 1.9}}}
    workload["phases"] = {"eval": {"count": 3, "total_s": 90.0}}
    monkeypatch.setattr("gssr.api.analyze.to_json", lambda _: json.dumps({"runs": [{"workload": workload}]}))
    typed = analyze(write_rank(tmp_path, {0: {"sm_active": 0.5}})).runs[0].workload
    assert (typed.steps, typed.step_time_s, typed.values["loss"].last, typed.phases["eval"].total_s) == (
        12,
        2.9,
        1.9,
        90,
    )


def test_it_takes_the_keywords_of_load(tmp_path):
    assert inspect.signature(analyze).parameters == inspect.signature(load).parameters
    write_rank(tmp_path, {0: {"sm_active": 0.1}, 1: {"sm_active": lambda t: 0.2 + 0.6 * (t > 5)}})
    (run,) = analyze(str(tmp_path), gpus=1, start=5, job=7).runs
    assert (run.score, run.duration_s, [gpu.index for gpu in run.gpus]) == (pytest.approx(0.8), 5, [1])


@pytest.mark.parametrize("path", ["", [], "no/such/folder"])
def test_nothing_to_analyse_is_one_error(path):
    with pytest.raises(GssrError, match=r"no input|does not exist"):
        analyze(path)
