"""The manual's code runs as it is written, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from support.process import run_python

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", PAGES[page].read_text(), re.DOTALL))


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)])
def test_a_pages_code_runs_from_top_to_bottom_in_a_new_process(page):
    run_python(code_of(page))


def test_links_lead_to_files_and_headings():
    broken = []
    for path in PAGES.values():
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", path.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            goal = path.parent / file if file else path
            if not goal.exists() or (anchor and anchor not in anchors_of(goal)):
                broken.append(f"{path.name}: {file}#{anchor}")
    assert not broken


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
