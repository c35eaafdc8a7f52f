"""Tends the links of the manual's site.

links.py copy PAGES   copies into PAGES the repository's files that those pages link to, and
                      turns links to public headers into links to the API reference
links.py check SITE   names each link that leads nowhere, and each page that the menu lacks
"""

import functools
import os
import re
import shutil
import sys
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).resolve().parents[2]
HEADER_LINK = re.compile(r"(\]\([./]*)core/include/spinwire/(\w+)\.h\)")


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors: set[str] = set()
        self.links: set[str] = set()
        self.menu: set[str] = set()
        self.feed(path.read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values: dict[str, str] = {name: value or "" for name, value in attrs}
        self.anchors.add(values.get("id", ""))
        if tag in ("a", "img"):
            link = values.get("href" if tag == "a" else "src", "")
            self.links.add(link)
            if "md-nav__link" in values.get("class", ""):
                self.menu.add(link)


read_page = functools.cache(Page)


def reference_page(header: re.Match[str]) -> str:
    """Doxygen's page of a public header."""
    return f"{header[1]}api/{header[2].replace('_', '__')}_8h.html)"


def copy_linked_files(pages: Path) -> None:
    for page in list(pages.glob("**/*.md")):
        page.write_text(HEADER_LINK.sub(reference_page, page.read_text()))
        for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            target = Path(os.path.normpath(page.parent / link))
            source = ROOT / target.relative_to(pages)
            if source.is_file() and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, target)


def faults(site: Path) -> Iterator[str]:
    for path in sorted([*site.glob("[!4]*.html"), *site.glob("docs/*/*.html")]):
        name = str(path.relative_to(site))
        if name not in read_page(site / "index.html").menu:
            yield f"{name} is not in the menu; add its page to tools/docs/mkdocs.yml"
        for link in sorted(read_page(path).links):
            url = urlsplit(link)
            target = path.parent / unquote(url.path) if url.path else path
            if url.scheme:
                continue
            if not target.is_file():
                yield f"{name} links to {link}, which is no file"
            elif url.fragment and url.fragment not in read_page(target.resolve()).anchors:
                yield f"{name} links to {link}, and that page has no such heading"


if __name__ == "__main__":
    folder = Path(sys.argv[2]).resolve()
    if sys.argv[1] == "copy":
        copy_linked_files(folder)
    else:
        sys.exit("\n".join(faults(folder)) or 0)
