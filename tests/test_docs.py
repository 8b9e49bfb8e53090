"""The manual's code runs, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import fastlogit

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def text_of(name):
    return PAGES[name].read_text(encoding="utf-8")


@pytest.mark.parametrize("name", [name for name in PAGES if "```python" in text_of(name)])
def test_the_code_runs_and_its_assertions_hold(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    code = "\n".join(re.findall(r"```python\n(.*?)```", text_of(name), re.DOTALL))
    assert "assert" in code
    exec(compile(code, name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("name", PAGES)
def test_links(name):
    targets = re.findall(r"\]\(([\w/-]+\.\w+)(?:#[\w-]+)?\)", text_of(name))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []


def test_every_public_name_is_documented():
    assert [name for name in fastlogit.__all__ if name not in text_of("api.md")] == []
