"""Gets the source of DPDK from this host's Debian mirror, with no root and no change to its apt.

As a program, it unpacks the headers that a driver needs and libdpdk-dev lacks:
    python3 tools/dpdk/debian_source.py FOLDER [SUITE]
They are those of the installed DPDK, or of the one in that suite, such as trixie.
It ends with status 77 if the mirror has no source package of the installed release.
"""

import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
NO_SOURCE = 77
DRIVER_HEADERS = ("*/lib/ethdev/*.h", "*/lib/eal/include/*_driver.h", "*/drivers/bus/vdev/*.h")


class SourceError(Exception):
    """A command failed, or apt has no Debian mirror."""


def _run(*command: object) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=600)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SourceError(str(error)) from error
    if done.returncode:
        raise SourceError(f"{shlex.join(words)} ended with status {done.returncode}\n{done.stderr}")
    return done.stdout


def _host_suites() -> list[tuple[str, str]]:
    """The mirrors and suites of Debian that this host's apt reads, the main archive's first."""
    listed = _run(
        *("apt-get", "indextargets", "--format", "$(LABEL)|$(REPO_URI)|$(RELEASE)"),
        *("Origin: Debian", "Created-By: Packages"),
    )
    rows = sorted({tuple(line.split("|")) for line in listed.splitlines()},
                  key=lambda row: (row[0] != "Debian", row))
    if not rows:
        raise SourceError("apt knows no Debian mirror; add one, and run apt-get update")
    return [(mirror, suite) for _, mirror, suite in rows]


class Sources:
    """An apt that keeps all its state in one folder. By default it reads the host's own suites."""

    def __init__(self, state: Path, suites: Sequence[str] = ()) -> None:
        known = _host_suites()
        for folder in ("lists/partial", "archives/partial", "none"):
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text(
            "".join(
                f"deb-src [signed-by={KEYRING}] {mirror} {suite} main\n"
                for mirror, suite in [(known[0][0], suite) for suite in suites] or known
            )
        )
        # The host's hooks tend the host's own caches, so they must not run.
        (state / "apt.conf").write_text(
            f'#clear APT::Update;\nDir::State "{state}";\nDir::State::status "{state}/status";\n'
            f'Dir::Cache "{state}";\nDir::Etc::SourceList "{state}/sources.list";\n'
            f'Dir::Etc::SourceParts "{state}/none";\n'
        )
        self._state = state
        self._options = ["-c", f"{state}/apt.conf", "-qq"]
        _run("apt-get", *self._options, "update")

    def versions(self) -> list[str]:
        """The newest first."""
        shown = _run("apt-cache", *self._options, "showsrc", "--only-source", "dpdk")
        listed = set(re.findall(r"^Version: (\S+)", shown, re.M))
        return sorted(listed, key=lambda v: list(map(int, re.findall(r"\d+", v))), reverse=True)

    def unpack(self, version: str, folder: Path, patterns: Sequence[str] = ()) -> None:
        """The upstream source, or those of its files that match."""
        download = ("source", "--download-only", "--only-source", f"dpdk={version}")
        _run("env", "-C", self._state, "apt-get", *self._options, *download)
        archive = next(self._state.glob(f"dpdk_{version.split('-')[0]}.orig.tar.?z"))
        folder.mkdir(parents=True, exist_ok=True)
        _run("tar", "-xf", archive, "--strip-components=1", "--no-same-owner", "-C", folder,
             "--wildcards", *patterns)


def unpack_installed(folder: Path, patterns: Sequence[str]) -> bool:
    """From the source of libdpdk-dev, or else of the newest update to the same release."""
    installed = _run("dpkg-query", "-W", "-f", "${source:Version}", "libdpdk-dev")
    release = re.findall(r"\d+", installed)[:2]
    with tempfile.TemporaryDirectory() as state:
        sources = Sources(Path(state))
        fitting = [v for v in sources.versions() if re.findall(r"\d+", v)[:2] == release]
        if fitting:
            sources.unpack(installed if installed in fitting else fitting[0], folder, patterns)
    return bool(fitting)


def main(folder: Path, suite: str = "") -> int:
    try:
        if suite:
            with tempfile.TemporaryDirectory() as state:
                sources = Sources(Path(state), [suite])
                sources.unpack(sources.versions()[0], folder, DRIVER_HEADERS)
            return 0
        if unpack_installed(folder, DRIVER_HEADERS):
            return 0
    except SourceError as error:
        print(f"tools/dpdk: cannot get DPDK's source: {error}".rstrip(), file=sys.stderr)
        return 1
    print("tools/dpdk: the mirror has no source package of the installed DPDK; upgrade "
          "libdpdk-dev, or give tools/dpdk/build --source FOLDER", file=sys.stderr)
    return NO_SOURCE


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
