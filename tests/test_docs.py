"""The code in the docs runs, and imports flow one way. The examples are run by `make docs`."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import survey

from probsurf.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if re.search("```python|^probsurf fit", page.read_text("utf-8"), re.M)
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, infected, examined = survey(60)
    places = pd.DataFrame(x, columns=["lon", "lat"])
    places.assign(infected=infected, examined=examined).to_csv("villages.csv")
    places.assign(population=examined, district=np.resize(["a", "b"], 60)).to_csv("cells.csv")
    text, names = page.read_text("utf-8"), {}
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, names)
    commands = re.findall(r"^probsurf (\w+ \w+\.\w+ .*)", text, re.M)
    assert [main(shlex.split(command)) for command in commands] == [0] * len(commands)
    assert names or commands


def test_imports_flow_as_the_architecture_page_says():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    layers = [
        name
        for line in page.splitlines()
        if line.startswith("|")
        for name in re.findall(r"`(\w+)(?:/|\.py)`", line)
    ]
    package = ROOT / "src/probsurf"
    for path in package.glob("**/*.py"):
        if (own := path.relative_to(package).parts[0].removesuffix(".py")).startswith("__"):
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("probsurf."):
                assert layers.index(node.module.split(".")[1]) <= layers.index(own), (
                    f"{path} imports {node.module}"
                )
