"""Every example in the manual runs, and prints exactly what the page shows.

A `console` block's `$ symcount …` lines are run, through any `| head`, `| tail` or `| grep` after
them; a comment `# exit N` gives a status other than 0. A `python` block is executed, a block marked
`file=NAME` is saved, and `paper.tex` must compile. A page needs PyTorch from its first import on.

`RENEW_DOCS=1 pytest tests/test_docs.py` rewrites the transcripts and docs/api.md from the program.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import symcount
from tests.api_reference import reference
from tests.render.tools import latex_faults

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ENTRY = re.compile(r"^(\$ (?:[^\n]*\\\n)*[^\n]*\n)(.*?)(?=^\$ |\Z)", re.MULTILINE | re.DOTALL)
RENEW = bool(os.environ.get("RENEW_DOCS"))


@pytest.fixture(scope="session")
def resnet50(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "resnet50.onnx"
    symcount.load("resnet50").build(path)
    return path


def printed(line, command):
    """What a terminal shows for a command line."""
    _, program, *words = shlex.split(line.replace("\\\n", " "), comments=True)
    assert program == "symcount", f"put `{line}` in an sh block"
    own, *filters = shlex.join(words).split(" '|' ")
    done = command(*shlex.split(own))
    status = re.search(r"# exit (\d)", line)
    assert done.status == (int(status[1]) if status else 0), f"{line}{done.err}"
    text = done.out
    for step in filters:  # grep fails if nothing matches any more
        text = subprocess.check_output(shlex.split(step), input=text, encoding="utf-8")
    return "".join(row.rstrip() + "\n" for row in (text + done.err).splitlines())


def comparable(line, output):
    """Timings differ from run to run, so only the first word of their lines is compared."""
    return re.findall(r"(?m)^\S*", output) if line.startswith("$ symcount time") else output


def transcript(block, command):
    entries = []
    for line, shown in ENTRY.findall(block):
        output = printed(line, command)
        if not RENEW:
            assert comparable(line, shown) == comparable(line, output), line
        entries.append(line + output)
    assert entries, f"no command in {block}"
    return "".join(entries)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, command, resnet50, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / resnet50.name).hardlink_to(resnet50)
    namespace = {}

    def run(block):
        language, name, body = block.groups()
        if re.search(r"^(import|from) (torch|transformers)", body, re.MULTILINE):
            pytest.importorskip("torch")
        if name:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(body, encoding="utf-8")
            monkeypatch.syspath_prepend(tmp_path)
            if name.endswith(".py"):  # Another test may have loaded a file of this name.
                monkeypatch.delitem(sys.modules, Path(name).stem, raising=False)
        elif language == "python":
            exec(compile(body, page.name, "exec"), namespace)
        elif language == "console":
            return f"```console\n{transcript(body, command)}```"
        return block[0]

    text = page.read_text(encoding="utf-8")
    assert not re.search(r"^ +```", text, re.MULTILINE), "an indented block would not be run"
    if (renewed := BLOCK.sub(run, text)) != text and RENEW:
        page.write_text(renewed, encoding="utf-8")
    if Path("paper.tex").exists():
        assert latex_faults(Path("paper.tex").read_text(encoding="utf-8"), tmp_path) == []


def test_the_api_reference_is_current():
    page = ROOT / "docs" / "api.md"
    if RENEW:
        page.write_text(reference(), encoding="utf-8")
    assert page.read_text(encoding="utf-8") == reference()


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_changelog_starts_with_this_release():
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert re.findall(r"^## (\S+)", changelog, re.MULTILINE)[0] == symcount.__version__
