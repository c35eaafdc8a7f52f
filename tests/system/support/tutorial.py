"""Turns the tutorial into a shell script that does what its reader does, from the second step on.

As a program, it prints that script; or with a file of the script's output, checks that.
"""

import re
import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parents[3] / "docs/learning/tutorial.md"
BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```", PAGE.read_text(), re.M | re.S)
MARK = "-- the page shows output here --"


def script():
    files, steps = {}, []
    for language, text in BLOCKS:
        if language == "c":
            name = re.match(r"/\* (\S+) \*/", text)[1]
            files[name] = text
        elif language == "diff":
            old, new = (line[1:] for line in text.splitlines())
            (name,) = (name for name in files if old in files[name])
            files[name] = files[name].replace(old, new)
        if language in ("c", "diff"):
            steps.append(f"cat >{name} <<'END'\n{files[name]}END\n")
        else:
            steps.append({"sh": text, "text": f"echo '{MARK}'\n"}.get(language, ""))
    return "".join(steps)


def missing(printed):
    """The lines of output that the page shows, and that their steps did not print. Spacing may
    differ, and so may figures that depend on speed, which are the ones that are long or rounded."""
    shown = [text for language, text in BLOCKS if language == "text"]
    assert len(shown) == printed.count(MARK) > 0
    return [(line, output)
            for text, output in zip(shown, printed.split(MARK)) for line in text.splitlines()
            if not re.search(r"(?<!\d)" + r"\s+".join(
                r"\d[\d.]*[kM]?" if re.fullmatch(r"\d{6,}|[\d.]+k", word) else re.escape(word)
                for word in line.split()), output)]


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sys.exit(missing(Path(sys.argv[1]).read_text()) or 0)
    print(script())
