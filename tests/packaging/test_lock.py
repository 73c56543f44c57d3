"""The lock file keeps up with pyproject.toml."""

from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
LOCK = (ROOT / "requirements-dev.txt").read_text()


def test_it_pins_every_declared_dependency_within_its_bounds():
    settings = pytest.importorskip("tomllib").loads((ROOT / "pyproject.toml").read_text())
    project = settings["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values(), settings["dependency-groups"]["ci"]]
    pins = [line.split()[0].split("==") for line in LOCK.splitlines() if not line.startswith("#")]
    for wanted in (Requirement(text) for group in groups for text in group if not text.startswith("gssr[")):
        versions = [version for name, version in pins if name == canonicalize_name(wanted.name)]
        assert versions and all(version in wanted.specifier for version in versions), f"{wanted}: run `make lock`"


def test_it_leaves_the_index_to_the_user():
    assert "://" not in LOCK and "\n-" not in LOCK
