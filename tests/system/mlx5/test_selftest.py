"""The spinwire command, and its self-test on each simulated card and on cards with quirks."""

import dataclasses
import json
import os
import pty
import re
import signal
import subprocess

import pytest

from programs import AVX2, BUILD, PCI, ROOT, SIM, assert_one_message, check, nics, run

CLI, QUIRKS = BUILD / "spinwire", BUILD / "tools/cli/test/libquirks.so"
VERDICT = re.compile(r"^(pass|FAIL|skipped|answer) +(\S+) +(.+)$", re.M)
CRASHED = [128 + signal.SIGKILL, 128 + signal.SIGABRT]

PF_ONLY = {"probe.pause-as-found", "events.link"}
PHY_ONLY = {"change.mac", "counters.port.receive", "counters.port.transmit", "probe.l2-table",
            "probe.oversize"}
ON_REQUEST = {"probe.second-root", "probe.umem-offset-odd"}
VECTOR = {"receive.plain-avx2", "receive.compressed-avx2", "receive.enhanced-avx2",
          "transmit.mpw-avx2"}
MPW = {"transmit.mpw", "transmit.mpw-avx2", "transmit.mpw-inline"}
SIXTH_GENERATION = {
    "receive.enhanced", "receive.enhanced-avx2", "receive.mark-format", "receive.type-format",
    "receive.mprq-enhanced", "probe.compressed-runs", "action.vlan-push", "action.egress.vlan-pop",
}
SETTING = {"action.egress.set"} | {
    f"action.set.{field}"
    for field in "eth.src eth.dst ipv4.src ipv6.dst ip.ttl ip.dscp udp.src tcp.dst vlan.id".split()
}
FIFTH_GENERATION = SETTING | {
    "match.esp.spi", "match.mpls.label", "match.mpls.tc", "match.mpls.bos", "match.mpls.ttl",
    "action.vlan-pop", "action.vxlan-decap", "action.egress.vlan-push",
    "action.egress.vxlan-encap", "probe.oversize",
}
NO_INLINE_HEADERS = MPW | {"probe.egress-match"}
ALWAYS_SKIPPED = ON_REQUEST | (set() if AVX2 else VECTOR)
SKIPPED = {
    "cx6dx": set(),
    "cx5": SIXTH_GENERATION,
    "cx4lx": SIXTH_GENERATION | FIFTH_GENERATION | NO_INLINE_HEADERS,
    "vf": PF_ONLY | PHY_ONLY | NO_INLINE_HEADERS,
}


@dataclasses.dataclass
class Selftest:
    done: subprocess.CompletedProcess
    report: str
    card: dict
    violations: list

    def named(self, verdict):
        """The words of each check that had this verdict."""
        return {name: words for seen, name, words in VERDICT.findall(self.report)
                if seen == verdict}

    def loopback_modes(self):
        return re.findall(r"^loopback mode (\d+)$", self.done.stdout, re.M)

    def part(self, check):
        """What the report has from a check's start to its verdict."""
        name = re.escape(check)
        return re.search(rf"^starting {name}\n.*?^\w+ +{name} ", self.report, re.M | re.S)[0]


def selftest(folder, keys, *options, quirks="", sim_options=(), **how):
    script = f'LD_PRELOAD="$LD_PRELOAD {QUIRKS}" QUIRKS="{quirks}" exec "$@"'
    how.setdefault("stdin", subprocess.DEVNULL)
    done = run(SIM, "--report", "sim.json", list(sim_options), nics(keys), "--",
               "sh", "-c", script, "sh", CLI, "selftest", *options, PCI[0], cwd=folder, **how)
    model = json.loads((folder / "sim.json").read_text())
    path = folder / re.match(r"Writing the report to (.*)", done.stdout)[1]
    result = Selftest(done, path.read_text(), model["nics"][0], model["violations"])
    if done.returncode != 128 + signal.SIGKILL:
        assert done.stdout.endswith(f"The report is in {path.resolve()}\n"), result.report[-4000:]
        assert result.report.endswith("\nend of the report\n")
    assert result.card["objects_leaked"] == 0 or done.returncode in CRASHED
    assert not result.violations or "--invalid-commands" in options
    assert VERDICT.findall(done.stdout) == VERDICT.findall(result.report)
    return result


def cqes(text, kind):
    found = re.findall(rf" {kind} queue \d: (?:unread )?CQE \d+:(.*)", text)
    return [bytes.fromhex(words) for words in found]


def assert_passes(result, skipped):
    assert result.named("FAIL") == {} and result.done.returncode == 0, result.done.stderr
    assert set(result.named("skipped")) == skipped | ALWAYS_SKIPPED
    assert f"\n{len(result.named('pass'))} passed, 0 failed, " in result.report


@pytest.mark.parametrize("card", ["cx6dx", "cx5", "cx4lx"])
def test_a_pf_passes_and_sends_nothing_to_the_wire(folder, card):
    result = selftest(folder, f"card={card}")
    assert_passes(result, SKIPPED[card])
    assert result.card["wire_out"] == 0 and result.card["looped_back"] > 10_000
    assert result.card["compressed_cqes"] > 1000 and result.card["fillers"] > 0
    assert result.loopback_modes() == ["2", "0"] * result.card["starts"]
    for fact in [r"version: \d", r"libmlx5: libmlx5\.so", r"firmware: [1-9]\d*\.\d+\.\d+$",
                 "device: 0x10", "function: PF", "striding_rq: 1", r"capability page 07\+",
                 "board: SPINWIRE_SIM$", "  ok +iommu ", "kernel: "]:
        assert re.search(f"^{fact}", result.report, re.M), fact
    for command in ["CREATE_RQ", "SET_FLOW_TABLE_ENTRY", "DESTROY_TIR"]:
        answers = re.findall(rf": {command} \(.*\): (?:status 0 \(ok\)|ok),", result.report)
        assert len(answers) == result.card["commands"][command]
    assert "> 0000: 09080000 " in result.report and "opcode" not in result.done.stdout
    assert ": CQE " not in result.report and result.done.stderr == ""
    assert str(ROOT) not in result.report and str(folder) not in result.report
    assert [path.name for path in folder.glob("*.txt")] == ["spinwire-selftest.txt"]

    # The answers are the model's guesses, as docs/reference/simulator.md lists them.
    answers = result.named("answer")
    assert answers["probe.pause-as-found"] == "sending is on, obeying is on"
    assert answers["probe.l2-table"].endswith("is received" if card == "cx6dx" else "is lost")
    assert "received with roce_en clear, and lost with it set" in answers["probe.roce"]
    assert answers["probe.mark-width"] == "mark 0xfedcba arrives as 0xfedcba"
    assert answers["probe.rule-bytes"].endswith("without the FCS")
    assert answers["probe.vport-bytes"].endswith("without the FCS")
    if card == "cx5":
        assert answers["probe.oversize"].endswith("gives an error completion")
    if card == "cx6dx":
        assert answers["probe.oversize"].endswith("is a counted drop")
        assert re.search(r"mark [1-9]\d+, L4 type 0,", answers["probe.compressed-runs"])


def test_a_vf_passes_among_the_frames_of_others_and_warns_first(folder):
    result = selftest(folder, "card=vf,gen=64,pps=500,count=10000", "--trace")
    assert_passes(result, SKIPPED["vf"])
    assert result.card["wire_in"] > 0 and result.loopback_modes() == []
    assert result.done.stdout.index("MAY REACH THE WIRE") < result.done.stdout.index("\npass ")
    promised = int(re.search(r"are up to ([\d,]+)", result.done.stdout)[1].replace(",", ""))
    # The model's local loopback keeps them all from the wire, as a card's is said to.
    assert 0 < result.card["looped_back"] <= promised and result.card["wire_out"] == 0
    assert ": CQE " in result.part("receive.default")
    # The generator's frames, which are for 198.19.0.1:9 too, come from another address.
    sources = re.findall(r"^    arrival \d+, of \d+ bytes: \w{8} \w{4}(\w{4} \w{8})",
                         result.report, re.M)
    assert len(set(sources) - {"0253 50570001"}) == 1


def test_faults_fail_just_the_checks_that_they_touch(folder):
    """The link's loss, just as it has come up, is no fault of the card's."""
    result = selftest(folder, "card=cx5,fault=link-flap@0",
                      quirks="keeps-vlan ignores-ttl wrong-set")
    failed = result.named("FAIL")
    assert set(failed) == SETTING | {"vlan.strip", "match.ip.ttl"}
    assert failed["match.ip.ttl"] == "ip.ttl=63 took a frame with ip.ttl=64"
    assert failed["vlan.strip"] == "a frame came back with 94 bytes, not 90"
    assert failed["action.set.ip.ttl"] == "byte 22 of a frame of 90 came back as 0x08, not 0x09"
    assert result.done.returncode == 1

    part = result.part("match.ip.ttl")
    assert re.search(r"^    arrival 0, of 90 bytes: .*\n +on queue \d, .* mark 0x1,", part, re.M)
    assert re.search(r"^    rx_vport_unicast_packets \d+$", part, re.M)
    assert "transmit queue 0: WQE block " in part and "health buffer: " in part
    # The frame's own completion has its length, and the mark of the wrong rule.
    assert any(cqe[44:48] == bytes([0, 0, 0, 90]) and cqe[57:60] == bytes([0, 0, 1])
               for cqe in cqes(part, "receive"))


def test_a_wrong_hash_is_found_in_self_loopback_too(folder):
    result = selftest(folder, "card=cx4lx", quirks="wrong-hash no-loopback")
    failed = result.named("FAIL")
    assert "hash was" in failed["receive.default"] and "had hash" in failed["rss.default"]
    assert "tso.ipv4" in result.named("pass") and result.done.returncode == 1
    assert result.named("skipped")["probe.l2-table"] == "the card offers no PHY loopback"


def test_nothing_is_sent_if_the_port_stays_out_of_loopback(folder):
    result = selftest(folder, "card=cx4lx", quirks="ignores-loopback")
    assert "try --loopback self" in result.named("FAIL")["port.open"]
    assert result.named("pass") == {} and result.card["wire_out"] == 0
    assert result.done.returncode == 1


def test_with_leave_it_goes_on_in_self_loopback_if_the_phy_fails(folder):
    result = selftest(folder, "", "--yes",
                      quirks=f"ignores-loopback signal={signal.SIGTERM.value}")
    assert set(result.named("FAIL")) == {"port.open"} and result.card["starts"] == 1
    assert re.search("^FAIL .*MAY REACH THE WIRE.*^starting receive", result.report, re.M | re.S)


def test_a_link_that_is_held_up_is_no_failure_and_rules_out_the_phy(folder):
    result = selftest(folder, "card=cx4lx", quirks="holds-link")
    assert_passes(result, SKIPPED["cx4lx"] | PHY_ONLY | {"events.link"})
    assert "KEEP_ETH_LINK_UP" in result.named("skipped")["events.link"]
    assert result.loopback_modes() == [] and "MAY REACH THE WIRE" in result.done.stdout


def test_an_open_that_fails_leaves_the_hosts_facts(folder):
    result = selftest(folder, "", sim_options=["--memlock", 1 << 20])
    assert_one_message(result.done, "locked memory")
    assert re.search(r"^device: 0x101d$.*^  \w+ +memlock .*^error: ", result.report, re.M | re.S)


def test_a_command_of_libmlx5s_own_is_there_with_its_syndrome(folder):
    """The model's syndrome ends in the opcode. This is ALLOC_PD, the first that libmlx5 writes."""
    first = selftest(folder, "", "--loopback", "self", quirks=f"signal={signal.SIGTERM.value}")
    number = first.report.split("ALLOC_PD")[0].count(": sending ") + 1
    result = selftest(folder, f"fail-command={number}")
    assert_one_message(result.done, "ALLOC_PD")
    assert "0x5a0800" in result.report
    assert (folder / "spinwire-selftest.txt").read_text() == first.report
    assert (folder / "spinwire-selftest-2.txt").read_text() == result.report


def test_a_card_that_dies_leaves_its_health_buffer(folder):
    result = selftest(folder, "fault=fw-fatal@0")
    assert result.done.returncode == 1 and 1 <= len(result.named("FAIL")) <= 4
    health = bytes.fromhex(re.findall(r"health buffer:(.*)", result.report)[-1])
    assert health[0x3d] == 8 and "its firmware has crashed" in result.named("FAIL")["port.close"]


def test_an_error_completion_is_there_though_its_queue_is_rebuilt(folder):
    result = selftest(folder, "fault=tx-error@0", quirks=f"signal={signal.SIGTERM.value}")
    assert any(cqe[63] >> 4 == 13 and cqe[55] == 4 for cqe in cqes(result.report, "transmit"))


@pytest.mark.parametrize("status", CRASHED)
def test_a_process_that_ends_inside_a_command_leaves_that_command(folder, status):
    result = selftest(folder, "", quirks=f"signal={status - 128}")
    assert result.done.returncode == status
    last = result.report.partition("\nstarting receive.default\n")[2]
    assert re.search(r"SET_FLOW_TABLE_ENTRY .*: sending .*(\n.*: > .*)*\n.*: > .* 00000abc ", last)
    if status == 128 + signal.SIGABRT:
        assert "crashed with SIGABRT" in result.done.stderr and "called from spinwire+" in last


def test_a_file_that_holds_anything_is_kept(folder):
    (folder / "mine").write_text("notes")
    done = run(SIM, nics(""), "--", CLI, "selftest", "--report", "mine", PCI[0], cwd=folder)
    assert_one_message(done, "mine exists")
    assert (folder / "mine").read_text() == "notes"


def test_a_report_that_cannot_be_written_in_full_is_a_failure(folder):
    done = run(SIM, "--memlock", 1 << 20, nics(""), "--", CLI, "selftest", "--report", "/dev/full",
               PCI[0], cwd=folder)
    assert done.returncode == 1 and "/dev/full could not be written in full" in done.stderr
    assert "The report is in" not in done.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_loopback(folder, number):
    result = selftest(folder, "", quirks=f"signal={number.value}",
                      preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    assert result.loopback_modes() == ["2", "0"] and result.card["wire_out"] == 0
    assert result.done.returncode == 128 + number
    assert result.named("FAIL") == {} and "interrupted before the end" in result.report
    assert cqes(result.report.partition("\nstarting receive.default\n")[2], "receive")


def test_invalid_commands_are_sent_on_request(folder):
    result = selftest(folder, "", "--invalid-commands", quirks=f"signal={signal.SIGTERM.value}")
    answers = result.named("answer")
    assert answers["probe.umem-offset"].endswith("accepted")
    assert "firmware refused CREATE_CQ" in answers["probe.umem-offset-odd"]
    assert "second level-0 table" in answers["probe.second-root"]
    assert any("CREATE_CQ" in str(violation) for violation in result.violations)


@pytest.mark.parametrize("typed, options, goes_on", [
    ("n", [], False), ("", [], False), ("y", [], True), ("n", ["--yes"], True),
])
def test_a_user_is_asked_before_frames_may_reach_the_wire(folder, typed, options, goes_on):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "w", buffering=1) as keys, open(terminal) as stdin:
        print(typed, file=keys)
        result = selftest(folder, "", "--loopback", "self", *options,
                          quirks=f"signal={signal.SIGTERM.value}", stdin=stdin,
                          start_new_session=True,
                          preexec_fn=lambda: os.close(os.open(os.ttyname(0), os.O_RDWR)))
    assert ("Go on? [y/N]" in result.done.stdout) == (not options)
    assert result.card["starts"] == goes_on
    assert goes_on or (result.done.returncode == 1 and "give --yes" in result.done.stderr)


def test_help_and_version():
    assert "  selftest " in check(CLI, "--help")
    assert re.fullmatch(r"spinwire \d+\.\d+\.\d+\n", check(CLI, "--version"))
    assert "--report FILE" in check(CLI, "selftest", "--help")


@pytest.mark.parametrize("arguments, expected", [
    ([], "no command"),
    (["selftset"], "'selftset' is not a command"),
    (["selftest"], "one PCI address"),
    (["selftest", PCI[0], PCI[1]], "was given 2"),
    (["selftest", "eth0"], "eth0"),
    (["selftest", PCI[1]], f"no PCI device {PCI[1]}"),
    (["selftest", f"{PCI[0]},mprq_en=1"], "has keys"),
    (["selftest", "--fast", PCI[0]], "'--fast' is not an option"),
    (["selftest", "-xy", PCI[0]], "'-x' is not an option"),
    (["selftest", PCI[0], "--report"], "--report needs a value"),
    (["selftest", "--loopback", "mac", PCI[0]], "give phy or self"),
    (["selftest", "--report", "none/report", PCI[0]], "cannot write none/report"),
    (["selftest", "--report", "kept", "--loopback", "phy", PCI[0]], "a VF has no PHY loopback"),
])
def test_bad_input(folder, arguments, expected):
    assert_one_message(run(SIM, nics("card=vf"), "--", CLI, arguments, cwd=folder), expected)
    assert not (folder / "spinwire-selftest.txt").exists()


def test_it_tests_the_library_that_apps_use():
    """A function of the API that the command defined itself would hide the library's."""
    def symbols(which):
        names = check("nm", which, "--format=just-symbols", CLI).split()
        return {name.partition("@")[0] for name in names}

    assert {"spw_init", "spw_error", "spw_rx_burst"} <= symbols("--undefined-only")
    assert not [name for name in symbols("--defined-only")
                if name.startswith("spw_") or name == "mlx5_driver"]
