import os
import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

from tests.sources.trees import commit, git

CHECKOUT = Path(__file__).parents[1]
PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", it.lower()).replace(" ", "-") for it in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page_and_the_source_names_no_other():
    pages = {f"docs/{it.name}" for it in CHECKOUT.glob("docs/*.md")}
    assert set(re.findall(r"docs/[\w-]+\.md", (CHECKOUT / "README.md").read_text())) == pages
    files = (it for name in git(CHECKOUT, "ls-files").splitlines() if (it := CHECKOUT / name))
    ours = (it for it in files if it.is_file() and "tests" not in it.relative_to(CHECKOUT).parts)
    named = {it for file in ours for it in re.findall(rb"docs/[\w-]+\.md", file.read_bytes())}
    assert {it.decode() for it in named} <= pages


@pytest.mark.slow
@pytest.mark.docker
def test_the_tutorials_commands_run(project, engine, tmp_path):
    """A made-up history stands in for the one that it clones."""
    nouns = ["socket", "cookie", "header", "prompt", "option", "window", "buffer"]
    traits = ["width", "quota", "delay", "depth", "limit", "scale", "range"]
    names = [f"{noun}{trait}" for noun, trait in product(nouns, traits)]
    source, line = tmp_path / "source", "def {0}(value):\n    return min(value, {1})\n"
    commit(source, {f"{it}.py": line.format(it, 1).encode() for it in names})
    for name in names:
        (source / f"{name}.py").write_text(line.format(name, 20))
        git(source, "commit", "--all", "--message", f"Fix {name} when un{name} meets re{name}")

    blocks = re.findall(r"(?s)```sh\n(.*?)```", (CHECKOUT / "docs/tutorial.md").read_text())
    script = re.sub(r"clone https://\S+/(\w+)", rf"clone {source} \1", "".join(blocks))
    (empty := tmp_path / "empty").mkdir()
    variables = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HOME": str(empty)}
    done = subprocess.run(
        ["bash", "-ec", script], cwd=empty, env=os.environ | variables, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert b"was chosen on these tasks" in done.stdout
    splits = {line.split(",")[0] for line in (empty / "tasks.csv").read_text().splitlines()}
    assert splits == {"split", "development", "held-out"}
