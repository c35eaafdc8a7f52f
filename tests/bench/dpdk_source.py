"""Builds DPDK's mlx5 driver and libraries from Debian's source package, and peers on them."""

import concurrent.futures
import functools
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness import BUILD, HERE, NATIVE, ROOT, BenchError, run

sys.path.append(str(ROOT / "tools/dpdk"))
from debian_source import SourceError, Sources  # noqa: E402

FOLDER = BUILD / "dpdk"
SUITES = ("stable", "testing", "unstable")

# Callgrind knows no AVX-512.
TUNINGS: dict[str, Sequence[str]] = {"native": NATIVE, "callgrind": ("-O3", "-march=haswell")}
# Without physical addresses, all that mlx5 needs of an mbuf is in its first cache line.
MESON_OPTIONS = (
    "-Dcpu_instruction_set=haswell",
    "-Denable_iova_as_pa=false",
    "-Denable_drivers=bus/auxiliary,common/mlx5,net/mlx5,mempool/ring",
    "-Denable_libs=fib,gso,hash,lpm,meter,rib",
    "-Ddisable_apps=*",
    "-Ddeveloper_mode=disabled",
    "-Dtests=false",
)
# All that a packet or a route passes through. The rest only sets up, and is not worth optimizing.
DATAPATH = re.compile(
    r"/(mlx5_(rx|rxtx|rxtx_vec|tx|tx_empw|common_mr)|rte_mbuf|rte_mempool_ring)\.c$"
    r"|/lib/(fib|gso|hash|lpm|meter|net|rcu|rib)/"
)
# Flow rules, and ways to send that DPDK does not pick on this card, would take minutes to compile.
UNUSED = re.compile(r"/(mlx5_tx_(nompw|mpw|txpp)\.c|mlx5_flow|hws/|cmdline/)|\.pmd\.c$")
LIBRARIES = ("-libverbs", "-lmlx5", "-lnuma", "-lbsd", "-lcmocka", "-lm", "-ldl", "-pthread")


def _run_all(commands: Iterable[Sequence[object]]) -> None:
    """In Meson's folder, to which its commands are relative."""
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda c: run("env", "-C", FOLDER / "meson", *c, timeout=1800), commands))


@functools.cache
def _compilers() -> dict[str, list[str]]:
    """Meson's command for each source file, up to where it names files."""
    entries = json.loads((FOLDER / "meson/compile_commands.json").read_text())
    return {
        entry["file"]: [*shlex.split(entry["command"].split(" -MD ")[0]), "-fno-pic", "-g1"]
        for entry in entries
        if not UNUSED.search(entry["file"])
    }


def _compile_dpdk() -> None:
    run("meson", "setup", FOLDER / "meson", FOLDER / "source", *MESON_OPTIONS, timeout=1800)
    _compilers.cache_clear()
    commands = []
    for number, (source, compiler) in enumerate(_compilers().items()):
        tunings = TUNINGS if DATAPATH.search(source) else {"common": ("-O0",)}
        for name, flags in tunings.items():
            (FOLDER / name).mkdir(exist_ok=True)
            if not source.endswith("/mlx5_trigger.c"):  # dpdk/port.c includes it.
                commands.append([*compiler, *flags, "-c", source, "-o", f"../{name}/{number}.o"])
    _run_all(commands)


def _compiler_like(file: str) -> list[str]:
    return next(words for path, words in _compilers().items() if path.endswith(file))


def _link(name: str, tuning: str, compilers: dict[Path, list[str]], *libraries: str) -> Path:
    """Only if one of our files is newer than the program."""
    program = BUILD / f"bench/{name}.{tuning}"
    program.parent.mkdir(exist_ok=True)
    compilers = {HERE / "dpdk/eal.c": _compiler_like("/rte_mbuf.c"), **compilers}
    inputs = [*compilers, *HERE.glob("**/*.h"), Path(__file__), FOLDER / "meson/build.ninja"]
    if libraries:
        inputs += [*ROOT.glob("dpdk/*.h"), *ROOT.glob("core/include/spinwire/*.h")]
    if program.exists() and program.stat().st_mtime > max(p.stat().st_mtime for p in inputs):
        return program
    with tempfile.TemporaryDirectory() as objects:
        _run_all(
            [*compiler, "-c", source, "-o", f"{objects}/{number}.o"]
            for number, (source, compiler) in enumerate(compilers.items())
        )
        folders = (Path(objects), FOLDER / tuning, FOLDER / "common")
        run(
            *("cc", "-no-pie", "-o", program),
            *(file for folder in folders for file in sorted(folder.glob("*.o"))),
            "-Wl,--wrap=memfd_create,--wrap=mlx5_get_mtu,--unresolved-symbols=ignore-all",
            *libraries,
            *LIBRARIES,
        )
    return program


def _link_forwarder(tuning: str, app: str = "forward") -> Path:
    driver = _compiler_like("/mlx5_rx.c")
    tables = [f"-I{FOLDER}/source/lib/{name}" for name in ("acl", "fib", "rcu", "rib")]
    tables += [f"-I{FOLDER}/source", f"-I{FOLDER}/source/examples/common"]
    plain = ["cc", "-O2", "-D_GNU_SOURCE", *(f"-I{ROOT}/{d}" for d in ("tests/sim", "tools/sim"))]
    compilers = {
        HERE / f"dpdk/{app}.c": [*driver, *tables, *TUNINGS[tuning]],
        HERE / "dpdk/port.c": [*driver, "-O0", "-Werror=implicit-function-declaration"],
        **{HERE / name: plain for name in ("dpdk/card.c", "turns.c", "traffic.c")},
        **{ROOT / "tests/sim" / name: plain for name in ("client.c", "port.c")},
    }
    return _link(f"lockstep_dpdk_{app}", tuning, compilers)


@functools.cache
def version() -> str:
    """Of the package that is built. At first, builds the newest that the mirror gives."""
    recipe = zlib.crc32(repr((MESON_OPTIONS, DATAPATH.pattern, UNUSED.pattern)).encode())
    stamp = FOLDER / f"version-{recipe:08x}"
    if stamp.exists():
        return stamp.read_text()
    with tempfile.TemporaryDirectory() as state:
        try:
            sources = Sources(Path(state), SUITES)
            candidates = sources.versions()
        except SourceError as error:
            raise BenchError(str(error)) from error
        for candidate in candidates:
            try:
                shutil.rmtree(FOLDER, ignore_errors=True)
                sources.unpack(candidate, FOLDER / "source")
                print(f"bench: building DPDK {candidate}, once", file=sys.stderr)
                _compile_dpdk()
                _link_forwarder("native")
            except (BenchError, SourceError) as error:
                print(f"bench: passing over DPDK {candidate}: {error}", file=sys.stderr)
                continue
            stamp.write_text(candidate)
            return candidate
    raise BenchError("no source package of dpdk could be built; see the errors above")


@functools.cache
def program(tuning: str, app: str = "forward") -> Path:
    version()
    return _link_forwarder(tuning, app)


@functools.cache
def program_on_our_driver(tuning: str) -> Path:
    """The same forwarder. Our driver is compiled as for Debian, for any x86-64 with SSE4.2."""
    version()
    compiler = [*_compiler_like("/mlx5_rx.c"), f"-I{ROOT}/core/include", f"-I{ROOT}/dpdk"]
    datapath = ("memory", "mempools", "queue", "rx", "tx")
    driver = [*compiler, "-O3", "-march=corei7", "-mtune=generic"]
    compilers = {
        HERE / "dpdk/forward.c": [*compiler, *TUNINGS[tuning]],
        HERE / "dpdk/our_port.c": compiler,
        **{ROOT / f"dpdk/{name}.c": driver for name in datapath},
        **{HERE / name: ["cc", "-O2", "-D_GNU_SOURCE"] for name in ("turns.c", "traffic.c")},
    }
    library = (f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lspinwire")
    return _link("lockstep_dpdk_driver", tuning, compilers, *library)


def library_program(*sources: str) -> Path:
    """Builds files of this directory on DPDK's libraries. They start with dpdk/eal.h."""
    version()
    folders = [f"-I{folder}" for folder in sorted((FOLDER / "source/lib").glob("*/"))]
    checked = "-Werror=implicit-function-declaration"
    compiler = [*_compiler_like("/rte_fib.c"), *folders, *NATIVE, checked]
    return _link(Path(sources[0]).stem, "native", {HERE / name: compiler for name in sources})


def has_avx512() -> bool:
    """Whether the CPU has all that the vector lookups of rte_fib and rte_fib6 need."""
    return {"avx512f", "avx512dq", "avx512bw"} <= set(Path("/proc/cpuinfo").read_text().split())


def eal_options(cpu: int, megabytes: int) -> list[object]:
    """For a program of this build, which may then use the widest vectors that the CPU has."""
    return [
        *("-l", cpu, "--no-huge", "-m", megabytes, "--no-shconf", "--no-pci", "--no-telemetry"),
        "--force-max-simd-bitwidth=512",
    ]
