"""api.py XML: names whatever the public headers leave undocumented, from Doxygen's XML folder."""

import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, parse


def text(element: Element | None) -> str:
    return "" if element is None else "".join(element.itertext()).strip()


def lacks(item: Element) -> Iterator[str]:
    if not text(item.find("briefdescription")):
        yield "a comment that starts with /**"
        return
    if item.get("kind") == "typedef" and text(item.find("argsstring")):
        declared = text(item.find("argsstring")).strip("()").split(",")
        names = [words.split()[-1].lstrip("*") for words in declared if words != "void"]
    elif item.get("kind") == "function":
        names = [text(name) for name in item.findall("param/declname")]
    else:
        return
    described = [text(entry.find(".//parametername"))
                 for entry in item.findall(".//parameterlist[@kind='param']/parameteritem")
                 if text(entry.find("parameterdescription"))]
    yield from (f"@param {name}" for name in names if name not in described)
    if text(item.find("type")) != "void" and not text(item.find(".//simplesect[@kind='return']")):
        yield "@return"
    if not text(item.find(".//simplesect[title='Threads']/para")):
        yield "@threads or @not_workers"


def faults(folder: Path) -> Iterator[str]:
    for path in folder.glob("*.xml"):
        for compound in parse(path).findall("compounddef"):
            if compound.get("kind") not in ("file", "struct", "union"):
                continue
            for item in [compound, *compound.iter("memberdef")]:
                place = item.find("location")
                assert place is not None
                for part in [item, *item.findall("enumvalue")]:
                    name = part.findtext("name") or part.findtext("compoundname") or "an enum"
                    for lack in lacks(part):
                        yield f"{place.get('file')}:{place.get('line', 1)}: {name} needs {lack}"


if __name__ == "__main__":
    sys.exit("\n".join(sorted(set(faults(Path(sys.argv[1]))))) or 0)
