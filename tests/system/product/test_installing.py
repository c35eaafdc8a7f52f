"""What "meson install" gives a user. tests/packages/run tries the packages and a subproject."""

import json
import os
import re
import shutil

import pytest

from captures import assert_same_frames, random_frames, read_pcap, write_pcap
from programs import BUILD, ONE_WORKER, PCI, ROOT, SIM, check, is_sanitized, nics, run

FLOOD = ROOT / "apps/examples/flood"
BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if is_sanitized():
        pytest.skip("a sanitized library exports more, and needs sanitized apps")
    stage = tmp_path_factory.mktemp("installed")
    # The log of a real installation belongs to root, and "ninja uninstall" needs it.
    log = BUILD / "meson-logs/install-log.txt"
    real_log = log.exists() and log.rename(log.with_suffix(".kept"))
    try:
        check("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", stage)
    finally:
        if real_log:
            real_log.replace(log)
    yield next(stage.rglob("bin")).parent
    shutil.rmtree(stage)


def test_the_library_has_a_soname_and_exports_its_headers(prefix):
    library = next(prefix.rglob("libspinwire.so"))
    assert re.search(r"SONAME +libspinwire\.so\.0\n", check("objdump", "-p", library))
    exported = set(check("nm", "-D", "--defined-only", "--format=just-symbols", library).split())
    headers = [f"-include{header}" for header in prefix.glob("include/spinwire/*.h")]
    listing = prefix / "declared"
    check("gcc", "-fsyntax-only", "-aux-info", listing, f"-I{prefix}/include", headers, "-xc", "-",
          input="")
    declared = re.findall(r"/include/spinwire/.*\*/ extern .*?(\w+) \(", listing.read_text())
    assert exported - {"SPINWIRE_0"} == {f"{name}@@SPINWIRE_0" for name in declared}


def test_every_function_has_a_man_page_and_no_stray_name_has(prefix):
    if not shutil.which("doxygen"):
        pytest.skip("the API's man pages need Doxygen")
    library = next(prefix.rglob("libspinwire.so"))
    manual = prefix / "share/man"
    for name in re.findall(r" T (spw_\w+)(?<!_)@", check("nm", "-D", "--defined-only", library)):
        link = (manual / f"man3/{name}.3").read_text()
        page = re.sub(r"\\f[BP]", "", (manual / link.split()[1]).read_text())
        assert re.search(rf"^\.SS .*\b{name} \(", page, re.M), name
    names = {page.stem for page in manual.glob("man3/*")}
    assert {"spw_rx_burst", "spw_packet_len", "spw_port_config", "spinwire-port.h"} <= names
    assert [name for name in names if not re.fullmatch(r"spw_\w*[^_]|spinwire.*\.h", name)] == []


def test_pkg_config_serves_c_and_cplusplus(prefix, tmp_path):
    pc = next(prefix.rglob("spinwire.pc"))
    flags = check("pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", pc)
    strict = ["-Wall", "-Wextra", "-Werror", *flags.split(), f"-Wl,-rpath,{pc.parents[1]}"]
    check("cc", ROOT / "apps/examples/forward.c", "-o", tmp_path / "c", strict)
    check("c++", ROOT / "tests/packages/app.cpp", "-o", tmp_path / "c++", strict)
    check(tmp_path / "c++")
    check(prefix / "bin" / SIM.name, "--until-drained", nics("gen=64,count=100", "out=sent.pcap"),
          "--", "./c", "--no-huge", cwd=tmp_path)
    with open(tmp_path / "sent.pcap", "rb") as sent:
        assert check("tcpdump", "-nr", "-", "--count", stdin=sent) == "100 packets\n"


def build_with_checks(prefix, name, *sources):
    """The app has AddressSanitizer, and the installed library has not."""
    pc = next(prefix.rglob("spinwire-checked.pc"))
    flags = check("pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", pc)
    check("cc", "-Wall", "-Wextra", "-Werror", "-fsanitize=address", *sources, "-o", prefix / name,
          flags.split(), f"-Wl,-rpath,{pc.parents[1]}")
    return prefix / name


@pytest.fixture(scope="module")
def careless(prefix):
    return build_with_checks(prefix, "careless", ROOT / "tests/system/helpers/careless.c")


def test_the_examples_unit_test_passes_on_the_checked_library(prefix):
    test = build_with_checks(prefix, "test_flood", FLOOD / "flood.c", FLOOD / "test_flood.c",
                             "-lcmocka")
    assert re.search(r"NEEDED +libspinwire-checked\.so\.0\n", check("objdump", "-p", test))
    done = run(test)
    assert done.returncode == 0 and "PASSED  ] 2 test" in done.stderr, done.stderr


@pytest.mark.parametrize("mistake, report", [
    ("read-past-received", "use-after-poison"),
    ("write-past-appended", "use-after-poison"),
    ("read-trimmed", "use-after-poison"),
    ("read-freed-data", "use-after-poison"),
    ("read-freed-length", "use-after-poison"),
    ("free-twice", "was freed already"),
])
def test_the_checked_library_reports_a_mistake(careless, mistake, report):
    done = run(careless, "--no-threads", "--vdev", "net_null0,size=61", "--", mistake,
               env={"ASAN_OPTIONS": "symbolize=0"})
    assert done.returncode and report in done.stderr, done.stderr


@pytest.mark.parametrize("card, keys, environment", [
    (None, "", {}),
    ("cx6dx", "", {}),
    ("cx6dx", ",mprq_en=1", {}),
    ("cx5", "", {"JUMBO": "1"}),
    ("cx4lx", ",rx_vec_en=0", {}),
])
def test_a_right_program_is_not_reported_and_its_clones_are_sent(careless, tmp_path, card, keys,
                                                                 environment):
    frames = [frame[:1400] + bytes(5000 if environment else 0) for frame in random_frames(101)]
    write_pcap(tmp_path / "in.pcap", frames)
    command = [careless, *ONE_WORKER, "--no-huge", "--no-telemetry", "--idle", "sleep"]
    if card:
        command = [SIM, *nics(f"card={card},in=in.pcap,out=out.pcap"), "--", *command,
                   "-a", PCI[0] + keys]
    else:
        command += ["--no-pci", "--vdev", "net_pcap0,rx_pcap=in.pcap,tx_pcap=out.pcap"]
    done = run(command, "--", "none", cwd=tmp_path, env=os.environ | environment)
    assert (done.returncode, done.stderr) == (0, "")
    grown = b"" if "mprq" in keys else bytes(3)
    expected = [sent for frame in frames[:100]
                for sent in (bytes(4) + frame[:-5] + bytes(2), frame + grown, frame + grown)]
    assert_same_frames(read_pcap(tmp_path / "out.pcap"), expected)


def test_what_is_compiled_once_for_both_libraries_has_no_checks():
    outputs = [step["output"] for step in json.loads((BUILD / "compile_commands.json").read_text())]
    objects = [name for name in outputs if name.startswith("libspinwire-common.a.p/")]
    listing = check("readelf", "--syms", "--wide", objects, cwd=BUILD)
    asking = [part.split()[0] for part in listing.split("File: ") if "is_checked_library" in part]
    assert asking == [], "add these to checked_sources in their folder's meson.build"


COMPLETIONS = {
    "spinwire un": "unbind",
    "spinwire --v": "--version",
    "spinwire bind --d": "--dry-run",
    "spinwire doctor --d": "--d",
    "spinwire nonsense --h": "--h",
    "spinwire capture 0 -Q in": "in inout",
    "spinwire capture 0 -w se": "sent.pcap",
    "spinwire capture --drops --pi": "--pid",
    "spinwire port 0 --link=d": "--link=down",
    "spinwire doctor -l -": "-",
    "spinwire-l2fwd --po": "--po",
    "spinwire-l2fwd -a 0000:3b:00.0 --du": "--duration",
    "spinwire-l2fwd -- --po": "--portmap",
    "spinwire-l2fwd -- --du": "--du",
    "spinwire-l3fwd -- --kern": "--kernel --kernel-rate",
    "spinwire-pktgen -- --dst-": "--dst-ip --dst-mac --dst-port",
    "spinwire-bridge --idle sl": "sleep",
    "spinwire-sim --ve": "--version",
    "spinwire-sim --nic 0000:7f:00.0,gen=64 -- spinwire-l2": "spinwire-l2fwd",
    "spinwire-sim --nic 0000:7f:00.0,gen=64 -- spinwire-l2fwd --du": "--duration",
    "spinwire-sim --nic 0000:7f:00.0,gen=64 -- spinwire-l2fwd -- --po": "--portmap",
}


def test_bash_completes_commands_options_and_values(prefix, tmp_path):
    if not os.path.exists(BASH_COMPLETION):
        pytest.skip("it needs bash-completion")
    (tmp_path / "sent.pcap").touch()
    # Escape and * insert every completion. Control-A goes back, so that the line is only echoed.
    keys = "".join(f"{line}\x1b*\x01echo \n" for line in COMPLETIONS)
    environment = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "XDG_DATA_DIRS": f"{prefix}/share",
                   "HOME": str(tmp_path), "INPUTRC": "/dev/null", "TERM": "dumb"}
    echoed = check("bash", "--norc", "-i", input=f". {BASH_COMPLETION}\n{keys}", cwd=tmp_path,
                   env=environment, start_new_session=True)
    assert echoed.splitlines() == [f"{line.rpartition(' ')[0]} {words}"
                                   for line, words in COMPLETIONS.items()]


def test_every_program_has_help_a_version_and_a_man_page(prefix):
    if not shutil.which("help2man"):
        pytest.skip("man pages need help2man")
    programs = [[path] for path in (prefix / "bin").iterdir()]
    listed = re.findall(r"^  (\w+)  ", check(prefix / "bin/spinwire", "--help"), re.MULTILINE)
    assert len(programs) >= 4 and {"doctor", "selftest"} <= set(listed)
    for command in programs + [[prefix / "bin/spinwire", name] for name in listed]:
        name = "-".join([command[0].name, *command[1:]])
        assert re.fullmatch(rf"{command[0].name} \d+\.\d+\.\d+\n", check(command, "--version"))
        text = check(command, "--help")
        page = (prefix / f"share/man/man1/{name}.1").read_text()
        page = re.sub(r"\\f[BIRP]|\\[,/]", "", page).replace("\\-", "-")
        assert text.startswith("Usage: ") and f".SH NAME\n{name} - " in page
        assert set(re.findall(r"--[a-z-]+", text)) <= set(re.findall(r"--[a-z-]+", page))
