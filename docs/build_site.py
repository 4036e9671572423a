"""Builds site/ from the README, docs/, spec/ and schemas/, with an API page and a chart."""

import html
import inspect
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

import zchunkstore
import zchunkstore.formats

ROOT = Path(__file__).resolve().parent.parent
RULE = r"[A-Z]{3}-\d{3}"
CHART_MARK = "<!-- chart -->"
STYLE = """
.rst-content table.docutils td, .rst-content table.docutils th { white-space: normal; }
.rst-content code { white-space: pre-wrap; }
.wy-nav-content { max-width: 62rem; }
a.rule { font-weight: bold; }
p:has(> a.rule:target) { background: #fff6d5; }
"""


def link_rules(pages: list[Path]) -> None:
    """Give each rule an anchor, and link each mention of it there."""
    homes = {
        rule: page
        for page in pages
        for rule in re.findall(rf"^\*\*({RULE})\*\*", page.read_text(), re.M)
    }
    for page in pages:
        links = {rule: os.path.relpath(home, page.parent) for rule, home in homes.items()}
        text = re.sub(
            rf"(?<![*\w\[#`\"])({RULE})(?![*\w\]`\"])",
            lambda m, links=links: f"[{m[1]}]({links[m[1]]}#{m[1]})" if m[1] in links else m[1],
            page.read_text(),
        )
        page.write_text(re.sub(rf"^\*\*({RULE})\*\*", r"[\1](#\1){: #\1 .rule }", text, flags=re.M))


def describe(name: str, thing: Any, level: str) -> str:
    signature = ""
    if callable(thing) and not (inspect.isclass(thing) and issubclass(thing, Exception)):
        parameters = [
            p.replace(annotation=p.empty)
            for p in inspect.signature(thing).parameters.values()
            if p.name != "self"
        ]
        signature = re.sub(
            r"<function (\w+) at \w+>",
            r"\1",
            f"```python\n{name}{inspect.Signature(parameters)}\n```\n\n",
        )
    documented = callable(thing) or isinstance(thing, property)
    summary = inspect.cleandoc(thing.__doc__ or "") if documented else repr(thing)
    text = f"{level} {name}\n\n{signature}{summary}\n\n"
    for member, value in vars(thing).items() if inspect.isclass(thing) else ():
        if (
            not member.startswith("_")
            and (inspect.isfunction(value) or isinstance(value, property))
            and value.__doc__
        ):
            text += describe(f"{name}.{member}", value, level + "#")
    return text


def api_page() -> str:
    text = "# API\n\n"
    for module in (zchunkstore, zchunkstore.formats):
        text += f"## {module.__name__}\n\n{module.__doc__}\n\n"
        text += "".join(describe(name, getattr(module, name), "###") for name in module.__all__)
    return text


def chart(page: str) -> str:
    """A bar for each row of the page's first table that has a ratio, on a log scale."""
    table = re.search(r"^\| Job \|.*?\n\n", page, re.M | re.S)
    rows = re.findall(
        r"^\| ([^|]+) \| ([^|]+) \|[^|]+\|[^|]+\| ([\d.]+)x \|", table[0] if table else "", re.M
    )

    def x(ratio: float) -> float:
        return 500 + 150 * math.log10(ratio)

    height = 20 * len(rows) + 50
    shapes = ['<text x="500" y="14">Times faster than the fastest peer</text>']
    for tick in (1, 2, 10, 100):
        shapes.append(f'<path d="M{x(tick)} 22V{height - 22}" stroke="#ccc"/>')
        shapes.append(f'<text x="{x(tick)}" y="{height - 6}" text-anchor="middle">{tick}x</text>')
    for number, (job, through, ratio) in enumerate(rows):
        label = html.escape(f"{job} ({through})")
        y, (left, right) = 26 + 20 * number, sorted((x(1), x(float(ratio))))
        shapes.append(f'<text x="450" y="{y + 12}" text-anchor="end">{label}</text>')
        shapes.append(
            f'<rect x="{left}" y="{y}" width="{right - left}" height="15" fill="#2980b9"/>'
        )
        shapes.append(f'<text x="{right + 4}" y="{y + 12}">{ratio}x</text>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 {height}" '
        f'font-family="sans-serif" font-size="12">{"".join(shapes)}</svg>'
    )


def navigation(pages: Path) -> list[Any]:
    """Pages in the order in which the README and the spec's index link to them."""

    def linked(index: str, folder: str) -> list[str]:
        text = (pages / index).read_text().rpartition("## Documentation")[2]
        found = sorted(
            (pages / folder).rglob("*.md"), key=lambda page: text.find(f"{page.name})") % len(text)
        )
        return [name for page in found if (name := page.relative_to(pages).as_posix()) != index]

    manual = linked("README.md", "docs")
    return [
        "README.md",
        {"Tutorials": [page for page in manual if "/tutorials/" in page]},
        {"Manual": [page for page in manual if "/tutorials/" not in page]},
        {"Specification": ["spec/README.md", *linked("spec/README.md", "spec")]},
        {"Project": ["CHANGELOG.md", "CONTRIBUTING.md"]},
    ]


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        pages = Path(folder, "pages")
        for name in ("docs", "spec", "schemas"):
            shutil.copytree(
                ROOT / name, pages / name, ignore=shutil.ignore_patterns("*.py", "__pycache__")
            )
        for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE"):
            shutil.copy(ROOT / name, pages)
        link_rules(list((pages / "spec").rglob("*.md")))
        for page in pages.rglob("*.md"):
            text = re.sub(r"^```(\w+) .*$", r"```\1", page.read_text(), flags=re.M)
            # Links to folders and into the source tree work in the repository only.
            text = re.sub(
                r"\[([^]]+)\]\((\.\./)*(conformance|examples|reference_impl|tests|benchmarks|fixtures)/[^)]*\)",
                r"\1",
                text,
            )
            text = re.sub(r"\[([^]]+)\]\([^):]*/\)", r"\1", text)
            if CHART_MARK in text:
                page.with_name("chart.svg").write_text(chart(text))
            page.write_text(
                text.replace(CHART_MARK, "![Speed as a ratio to the fastest peer](chart.svg)")
            )
        (pages / "docs/api.md").write_text(api_page())
        (pages / "style.css").write_text(STYLE)
        settings = {
            "site_name": "zchunkstore",
            "docs_dir": str(pages),
            "site_dir": str(ROOT / "site"),
            "use_directory_urls": False,
            "theme": {"name": "readthedocs", "highlightjs": False, "navigation_depth": 2},
            "markdown_extensions": ["attr_list", {"toc": {"permalink": True}}],
            "extra_css": ["style.css"],
            "nav": navigation(pages),
        }
        Path(folder, "mkdocs.yml").write_text(yaml.safe_dump(settings))
        return subprocess.run(
            [sys.executable, "-m", "mkdocs", "build", "--strict"], cwd=folder
        ).returncode


if __name__ == "__main__":
    raise SystemExit(main())
