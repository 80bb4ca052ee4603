"""Every example in the manual runs, and prints what the page shows.

A `console` block's `$ symcount …` lines are run; each line shown after one must be in its output,
where `…` matches anything. A `python` block is executed. A block marked `file=NAME` is saved,
and `paper.tex` must compile.
"""

import re
import shlex
from pathlib import Path

import pytest

import symcount
from tests.render.tools import latex_faults

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)(?: file=(\S+))?\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="session")
def resnet50(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "resnet50.onnx"
    symcount.load("resnet50").build(path)
    return path


def folded(text):
    return " ".join(text.split())


def check_transcript(transcript, command):
    for entry in re.split(r"^\$ ", transcript.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        line, *shown = entry.splitlines()
        program, *words = shlex.split(line, comments=True)
        assert program == "symcount", f"put `{line}` in an sh block"
        done = command(*words)
        status = re.search(r"# exit (\d)", line)
        assert done.status == (int(status[1]) if status else 0), f"{line}\n{done.err}"
        output = folded(done.out + done.err)
        for expected in shown:
            pattern = ".*".join(re.escape(part.strip()) for part in folded(expected).split("…"))
            assert re.search(pattern, output), f"{line}\nlacks: {expected}\n{done.out}{done.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, command, resnet50, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / resnet50.name).hardlink_to(resnet50)
    namespace = {}
    for indent, language, name, body in BLOCK.findall(page.read_text(encoding="utf-8")):
        body = re.sub(rf"^{indent}", "", body, flags=re.MULTILINE)
        if name:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(body, encoding="utf-8")
        elif language == "python":
            exec(compile(body, page.name, "exec"), namespace)
        elif language == "console":
            check_transcript(body, command)
    if Path("paper.tex").exists():
        assert latex_faults(Path("paper.tex").read_text(encoding="utf-8"), tmp_path) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
