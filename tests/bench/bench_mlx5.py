"""The ConnectX driver's cost on the host, against the simulated card. None is a hardware figure."""

import concurrent.futures
import dataclasses
import functools
import itertools
import statistics
from collections.abc import Callable, Sequence

import lockstep
from harness import BUILD, OPTIONS, BenchError, Result, benchmark
from lockstep import Side, Work

PLAIN, BASIC, ENHANCED = "rxq_cqe_comp_en=0", "rxq_cqe_comp_en=1", "rxq_cqe_comp_en=9"
STRIDES, INLINE, SCALAR = "mprq_en=1", "txq_inline_mpw=128", f"{PLAIN},rx_vec_en=0"
STARTS, ROUNDS = 5, 20
TRIAL_STARTS, TRIAL_ROUNDS = 2, 10


def combined(*choices: Sequence[str]) -> tuple[str, ...]:
    return tuple(",".join(keys) for keys in itertools.product(*choices))


# DPDK's candidates. Lending strides out (mprq_max_memcpy_len=0) takes it twice as long as copying,
# and its scalar code is of use only with few frames waiting.
DPDK_ENHANCED = "rxq_cqe_comp_en=0x81"
DPDK_LAYOUTS = (BASIC, DPDK_ENHANCED, PLAIN)
DPDK_FEW = (*DPDK_LAYOUTS, SCALAR)
# With these, a run of compressed CQEs goes on past a change of protocol.
DPDK_MIXED = (*DPDK_LAYOUTS, "rxq_cqe_comp_en=4", "rxq_cqe_comp_en=0x84")
DPDK_INLINE = (f"{INLINE},txqs_min_inline=0",)
DPDK_STRIDES = combined(
    [f"{STRIDES},rxqs_min_mprq=1"],
    [
        BASIC,
        f"{BASIC},mprq_log_stride_size=8",
        f"{BASIC},mprq_log_stride_size=7,mprq_log_stride_num=8",
        f"{DPDK_ENHANCED},mprq_log_stride_size=8",
        f"{PLAIN},mprq_log_stride_size=8",
    ],
)


def fastest(sides: list[Side], cold: bool) -> Side:
    if len(sides) == 1:
        return sides[0]
    trial = lockstep.cycles(sides, cold, TRIAL_STARTS, TRIAL_ROUNDS)
    paces = [statistics.mean(samples) for samples in zip(*trial)]
    ratios = [Result(samples, paces).ratio or 0 for samples in trial]
    return sides[ratios.index(min(ratios))]


@dataclasses.dataclass(frozen=True)
class Mode:
    name: str
    purpose: str
    keys: str = ""
    dpdk_keys: Sequence[str] = DPDK_LAYOUTS
    work: Work = Work()

    def candidates(self, tuning: str) -> list[Side]:
        if OPTIONS.against:
            return [lockstep.ours(self.work, self.keys, OPTIONS.against)]
        return [lockstep.dpdk(self.work, keys, tuning) for keys in self.dpdk_keys]

    def instructions(self) -> Result:
        profile, peers = BUILD / f"bench/{self.name}.callgrind", self.candidates("callgrind")
        sides = [lockstep.ours(self.work, self.keys), *peers]
        profiles = [profile, *(profile.with_suffix(f".{n}.callgrind") for n in range(len(peers)))]
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            ours, *counts = pool.map(lockstep.instructions, sides, profiles)
        return Result([ours], [min(counts)], peers[counts.index(min(counts))].description)

    def cycles(self, cold: bool) -> Result:
        """The trials' samples are not used again, as they were picked for being low."""
        best = fastest(self.candidates("native"), cold)
        if not OPTIONS.against:
            prefetching = Side(["env", "PREFETCH=1", *best.command],
                               f"{best.description}, prefetching frames")
            best = fastest([best, prefetching], cold)
        sides = [lockstep.ours(self.work, self.keys), best]
        ours, peer = lockstep.cycles(sides, cold, STARTS, ROUNDS)
        return Result(ours, peer, best.description)


MODES = [
    Mode("mlx5_l2fwd", "The defaults"),
    Mode("mlx5_l2fwd_plain", "Plain CQEs", PLAIN, [PLAIN]),
    Mode("mlx5_l2fwd_basic", "Compressed CQEs, basic layout", BASIC, [BASIC]),
    Mode("mlx5_l2fwd_enhanced", "Compressed CQEs, enhanced layout", ENHANCED, [DPDK_ENHANCED]),
    Mode("mlx5_l2fwd_mprq", "A striding RQ", STRIDES, DPDK_STRIDES),
    Mode("mlx5_l2fwd_inline", "Inline sends", INLINE, combined(DPDK_LAYOUTS, DPDK_INLINE)),
    Mode(
        "mlx5_l2fwd_line_rate",
        "A striding RQ and inline sends",
        f"{STRIDES},{INLINE}",
        combined(DPDK_STRIDES, DPDK_INLINE),
    ),
    Mode("mlx5_l2fwd_timestamps", "The app reads timestamps", "", [PLAIN], Work("timestamps")),
    Mode("mlx5_l2fwd_metadata", "The app reads all metadata", work=Work("metadata")),
    Mode("mlx5_l2fwd_burst32", "32 frames waiting", work=Work(waiting=32)),
    Mode("mlx5_l2fwd_burst8", "8 frames waiting", "", DPDK_FEW, Work(waiting=8)),
    Mode("mlx5_l2fwd_burst1", "1 frame waiting", "", DPDK_FEW, Work(waiting=1)),
    Mode("mlx5_l2fwd_imix", "IMIX of UDP and TCP", "", DPDK_MIXED, Work(traffic="imix")),
    Mode("mlx5_l2fwd_scalar", "Plain CQEs, scalar receive", SCALAR, [SCALAR]),
]


def register(name: str, purpose: str, unit: str, measure: Callable[[], Result]) -> None:
    def row() -> Result:
        return measure()

    row.__name__, row.__doc__ = name, purpose
    benchmark(unit)(row)


for mode in MODES:
    register(mode.name, f"{mode.purpose}.", "instructions/packet", mode.instructions)
    for suffix, cold, caches in (("cycles", False, "warm"), ("cold_cycles", True, "cold")):
        register(
            f"{mode.name}_{suffix}",
            f"{mode.purpose}, with {caches} caches.",
            "cycles/packet",
            functools.partial(mode.cycles, cold),
        )


@benchmark("instructions/poll")
def mlx5_empty_poll() -> Result:
    """A worker's turn with one idle queue."""
    return Mode("mlx5_empty_poll", "", "", DPDK_FEW, Work(waiting=0)).instructions()


@benchmark("cycles/packet")
def mlx5_l2fwd_two_workers() -> Result:
    """Two workers on their own queues of one port, taking bursts in turn, against one worker."""
    cpus = (lockstep.WORKER, lockstep.MODEL)
    if cpus[0] == cpus[1]:
        raise BenchError("this benchmark needs two CPUs")
    sides = [lockstep.ours(Work(), "", cpus=cpus)]
    for cpu in cpus:
        sides.append(Side([*lockstep.ours(Work(), "", cpus=[cpu]).command, "resting"], ""))
    two, *alone = lockstep.cycles(sides, False, STARTS, ROUNDS // 2)
    return Result(two, [statistics.mean(pair) for pair in zip(*alone)], "one worker")


def bus_traffic(keys: str) -> dict[str, float]:
    """Doorbells, reads, writes and bytes for each forwarded packet, as the model counts them."""
    with lockstep.started(lockstep.ours(Work(), keys)) as forwarder:
        for _ in range(8):
            forwarder.sample()
        card = forwarder.finish()
    return {key: card[key] / card["wire_out"] for key in card["per_packet"]}


@benchmark("bytes/packet")
def mlx5_bus_traffic() -> Result:
    """DMA bytes for each forwarded packet by default. Also prints the table of tuning.md."""
    for keys in (f"{PLAIN},txq_mpw_en=0", PLAIN, BASIC, INLINE, f"{STRIDES},{INLINE}", ""):
        counts = bus_traffic(keys)
        print(f"{keys or 'default'}:", ", ".join(f"{key} {n:.3f}" for key, n in counts.items()))
    return Result([counts["dma_bytes"]])
