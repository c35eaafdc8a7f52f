"""What tools/install, and so tools/run and tools/test, say on a system that has no apt."""

import os
import shutil
from pathlib import Path

import pytest

from programs import ROOT, check, run

pytestmark = pytest.mark.skipif(not shutil.which("apt-get"),
                                reason="only with apt is everything known to be installed")


def install(purpose, folder, *hidden):
    """Runs it with links to this host's programs and pkg-config files, but for those hidden."""
    searched = check("pkg-config", "--variable=pc_path", "pkg-config").strip().split(":")
    files = [file for place in searched for file in Path(place).glob("*.pc")]
    for name, file in {file.name: file for file in [*Path("/usr/bin").iterdir(), *files]}.items():
        if name not in ("apt-get", "dpkg-query", *hidden):
            os.symlink(file, folder / name)
    done = run(ROOT / "tools/install", purpose, env={"PATH": folder, "PKG_CONFIG_LIBDIR": folder})
    assert (done.returncode, done.stdout) == (0, "")
    return done.stderr.splitlines()


def test_it_says_nothing_if_nothing_is_missing(tmp_path):
    assert install("test", tmp_path) == []


def test_it_lists_libraries_by_their_pkg_config_names_and_programs_by_theirs(tmp_path):
    said = install("build", tmp_path, "libmlx5.pc", "numa.pc", "liburcu-qsbr.pc", "ninja", "tshark")
    assert "no apt" in said[0]
    assert said[1:] == ["  libraries (pkg-config names): libmlx5 numa liburcu-qsbr",
                        "  programs: ninja"]
