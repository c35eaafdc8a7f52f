"""Names the pages on which a term's first use has no link to the glossary. --fix adds the links."""

import os
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GLOSSARY = ROOT / "docs/reference/glossary.md"
# These are ordinary words too, so the writer links them.
AMBIGUOUS = {"Model", "Turn"}
# Code, headings and comments take no link. A link to another page explains a term well enough.
NOT_PROSE = r"^ *```.*?^ *```|`[^`]*`|^#[^\n]*|<!--.*?-->|!\[[^]]*\]\([^)]*\)"
LINK = r"\[[^]]*\]\([^)]*\)"


def with_link(text: str, term: str, glossary: str) -> str:
    words = term.replace(" ", r"\s")
    use = rf"(?<![\w/.-])[{words[0]}{words[0].lower()}]{words[1:]}s?(?![\w/-])"
    anchor = f"{glossary}#{term.lower().replace(' ', '-')})"
    for found in re.finditer(f"{NOT_PROSE}|(?P<link>{LINK})|(?P<use>{use})", text, re.M | re.S):
        if found["use"]:
            return f"{text[:found.start()]}[{found[0]}]({anchor}{text[found.end():]}"
        if found["link"] and (found[0].endswith(anchor) or re.search(use, found[0].split("](")[0])):
            break
    return text


def main() -> str:
    terms = [t for t in re.findall(r"^### (.*)", GLOSSARY.read_text(), re.M) if t not in AMBIGUOUS]
    faults = []
    for page in sorted({ROOT / "README.md", *ROOT.glob("docs/*/*.md")} - {GLOSSARY}):
        text = page.read_text()
        for term in sorted(terms, key=len, reverse=True):
            before, text = text, with_link(text, term, os.path.relpath(GLOSSARY, page.parent))
            if text != before:
                faults.append(f"{page.relative_to(ROOT)} does not link its first use of {term}")
        if "--fix" in sys.argv:
            page.write_text(text)
    if faults and "--fix" not in sys.argv:
        return "\n".join([*faults, "To add the links, run: python3 tools/docs/glossary.py --fix"])
    return ""


if __name__ == "__main__":
    sys.exit(main() or 0)
