"""Each of the simulator's faults, under load, on each card."""

import concurrent.futures
import json
import os
import re
import signal
import time

import pytest

from accounts import assert_exact_sums, assert_receive_sum, card_side_drops, lost
from captures import read_pcap
from impatience import impatient_with
from programs import (BUILD, CARDS, EXHAUSTIVE, HELPERS, L2FWD, ONE_WORKER, PCI, ROOT, SIM,
                      TWO_WORKERS, finished, is_sanitized, nics, planting, run, started)

CHURN = HELPERS / "churn"
SLEEPING = ["--no-huge", "--idle", "sleep", *ONE_WORKER]
LOAD = "gen=64,flows=16,pps=50000"
LIGHT_LOAD = "gen=64,flows=16,pps=500"  # for the runs that share two cores with many others
RECORD_SIZE = 16 + 60
RULES = [word for rule in ["udp.src=1024 => drop", "udp.src=1025 => mark 5, queue 0",
                           "udp.src=1026 => rss 0-1", "udp.src=1027 => queue 1"]
         for word in ("--flow", "0 " + rule)]
UNFINISHED = "firmware has not finished QUERY_|firmware has not finished ACCESS_REG"
DEATHS_IN_A_ROW = 3 if is_sanitized() else 20 if EXHAUSTIVE else 5
DEATHS = {
    "fw-stall": (UNFINISHED, 0),
    "fw-fatal": ("firmware has crashed (health syndrome 0x8)", 8),
    "unplug": ("gone from the PCI bus", 0xff),
    "cmd-hang": (UNFINISHED, 0),
}


def wait_for_frames(outcome, capture, frames):
    """Until that many more have been sent, beyond those that the launcher may have in hand."""
    outcome.wait_for(capture.exists)
    size = capture.stat().st_size + 8192 + frames * RECORD_SIZE
    outcome.wait_for(lambda: capture.stat().st_size > size)


def assert_circumstances_are_logged(said, port):
    assert re.search(rf"\d{{4}}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{{6}}Z port {port} started", said)
    for kind in "receive", "transmit":
        assert re.search(rf"port {port} {kind} queue 0: .* producer index \d+.* consumer index \d+",
                         said)


def let_a_card_die(folder, card, fault):
    """Ports 0 and 1 are a pair, and port 2 reflects. Returns the outcome, and the stop's length."""
    capture = folder / "out.pcap"
    cards = nics(f"card={card},{LIGHT_LOAD},fault={fault}@0.2", LIGHT_LOAD,
                 f"{LIGHT_LOAD},out={capture}")
    with started(folder, cards, L2FWD, SLEEPING + impatient_with(0, 3), status=1) as outcome:
        outcome.wait_for_message("port 0 (0000:7f:00.0): link down")
        wait_for_frames(outcome, capture, 100)
        asked = time.monotonic()
    return outcome, time.monotonic() - asked


def pause_the_process(folder):
    capture = folder / "out.pcap"
    with started(folder, nics(LIGHT_LOAD, f"out={capture}"), CHURN, SLEEPING, ["rules"]) as outcome:
        outcome.wait_for_output("\n")
        process = int(outcome.stdout.split()[1])
        os.kill(process, signal.SIGSTOP)
        try:
            time.sleep(5)
        finally:
            os.kill(process, signal.SIGCONT)
        # Long enough for the three samples of health after which libmlx5 would abort.
        resumed = time.monotonic()
        while time.monotonic() < resumed + 3.5:
            wait_for_frames(outcome, capture, 100)
    return outcome


@pytest.fixture(scope="module", autouse=True)
def slow_runs(request, tmp_path_factory):
    """The runs that mostly wait go on beside this file's other tests. More would starve them."""
    jobs = {}
    for item in request.session.items:
        if (item.module is request.module and hasattr(item.function, "job")
                and not item.get_closest_marker("skip")):
            arguments = item.callspec.params if hasattr(item, "callspec") else {}
            jobs[item.name] = item.function.job, tmp_path_factory.mktemp("slow"), arguments
    longest_first = sorted(jobs.items(), key=lambda job: not re.search("hang|stall|-20", job[0]))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        yield {name: pool.submit(job, folder, **arguments)
               for name, (job, folder, arguments) in longest_first}


@pytest.fixture
def result(request, slow_runs):
    return slow_runs[request.node.name].result()


def after(job):
    """Gives the test, as `result`, what job(folder, **its parameters) returned."""
    def mark(test):
        test.job = job
        return test
    return mark


QUEUE_FAULTS = {  # the port that has it, the kind of queue that it stops, and the log's words
    "rx-error": ("rx-error", 0, "receive", "error completion with syndrome 0x4"),
    "tx-error": ("tx-error", 1, "transmit", "error completion with syndrome 0x4"),
    "rx-overrun": ("cq-overrun", 0, "receive", "CQ that overran"),
    "tx-overrun": ("cq-overrun", 1, "transmit", "CQ that overran"),
}


@pytest.mark.long
@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("case", QUEUE_FAULTS)
def test_a_queue_is_rebuilt_and_its_rules_hold(folder, card, case):
    fault, port, kind, words = QUEUE_FAULTS[case]
    capture = folder / "out.pcap"
    keys = [f"card={card},{LOAD}", f"card={card},out={capture}"]
    keys[port] += f",fault={fault}@0.01"
    runtime = ["--no-huge", *ONE_WORKER, *RULES]
    with started(folder, nics(*keys), L2FWD, runtime, ["--queues", 2]) as outcome:
        outcome.wait_for_message("is being rebuilt")
        wait_for_frames(outcome, capture, 5000)
    assert_exact_sums(outcome)
    assert re.search(f"port {port}: {kind} queue [01] stopped on an? {words}", outcome.stderr)
    assert_circumstances_are_logged(outcome.stderr, port)
    counters, source = outcome.stats["ports"][port]["counters"], outcome.report["nics"][0]
    rebuilds = {"receive": counters["rx_queue_rebuilds"], "transmit": counters["tx_queue_rebuilds"]}
    assert rebuilds[kind] == sum(rebuilds.values()) == 1
    assert outcome.drops(0)["rx_rule"] == (source["wire_in"] + 15) // 16
    if kind == "receive":
        assert source["rq_packets"][2] > 0
        assert outcome.drops(0)["rx_error"] == sum(
            source["dropped"].get(name, 0) for name in ("rx_error", "cq_overrun", "rq_not_ready"))


@pytest.mark.parametrize("keys, runtime", [
    ("", TWO_WORKERS),
    (",mprq_en=1", ONE_WORKER),
    (",rxq_cqe_comp_en=9,txq_inline_mpw=128", ONE_WORKER),
    (",rxq_cqe_comp_en=0,rx_vec_en=0,txq_mpw_en=0", TWO_WORKERS + ["--idle", "sleep"]),
], ids=["default", "strides", "enhanced", "scalar-sleeping"])
def test_queues_fail_again_and_again_in_both_directions(folder, keys, runtime):
    def faults(*kinds):
        return ",".join(f"fault={kind}@{0.02 * i:.2f}" for i, kind in enumerate(kinds * 5))

    capture = folder / "out.pcap"
    cards = nics(f"{LOAD},{faults('rx-error', 'cq-overrun')}",
                 f"{LOAD},{faults('tx-error', 'rx-error')},out={capture}")
    runtime = ["--no-huge", *runtime, *RULES, "-a", PCI[0] + keys, "-a", PCI[1] + keys]
    with started(folder, cards, L2FWD, runtime, ["--queues", 2]) as outcome:
        outcome.wait_for_message("is being rebuilt")
        wait_for_frames(outcome, capture, 10000)
    assert_exact_sums(outcome)
    first, second = (port["counters"] for port in outcome.stats["ports"])
    assert first["rx_queue_rebuilds"] and second["rx_queue_rebuilds"]
    assert second["tx_queue_rebuilds"]


@pytest.mark.parametrize("app", ["spinwire-bridge", "example-forward", "example-pipeline"])
def test_every_app_accounts_for_every_packet(folder, app):
    capture = folder / "out.pcap"
    cards = [f"{LOAD},fault=rx-error@0.01", f"out={capture},fault=tx-error@0.02,fault=link-flap@0"]
    cards += ["fault=cq-overrun@0.01"] * (app == "spinwire-bridge")
    with started(folder, nics(*cards), BUILD / app, ["--no-huge", *TWO_WORKERS]) as outcome:
        outcome.wait_for_message("transmit queue")
        wait_for_frames(outcome, capture, 5000)
    copies = re.search(r"Flooding made (\d+) copies", outcome.stdout)
    assert_exact_sums(outcome, int(copies[1]) if app == "spinwire-bridge" else 0)


def test_each_reason_for_a_drop_is_in_the_manual(folder):
    runtime = ["--no-pci", "--no-huge", "--vdev", "net_null0", "--duration", 0.001]
    reasons = finished(folder, [], L2FWD, runtime).stats["ports"][0]["drops"]
    manual = "".join((ROOT / f"docs/reference/{page}.md").read_text()
                     for page in ("ports", "flows"))
    assert {"tx_full", "ring_full", "pool_empty", "rx_error", "tx_error"} <= set(reasons)
    assert [reason for reason in reasons if f"`{reason}`" not in manual] == []


def test_a_port_is_closed_and_opened_again_while_others_run(folder):
    outcome = finished(folder, nics(LOAD, "", LOAD), CHURN, SLEEPING, ["reopen"])
    assert_exact_sums(outcome)
    assert [nic["starts"] for nic in outcome.report["nics"]] == [1, 1, 10]


def test_a_port_opens_again_whichever_command_of_a_rebuild_was_refused(folder):
    def refuse(number):
        report = folder / f"report-{number}"
        cards = nics(f"{LOAD},fault=rx-error@0,fail-command={number}", "")
        done = run(SIM, "--report", report, cards, "--", CHURN, SLEEPING, "--link-wait", 0,
                   "--", "revive")
        assert done.returncode in (0, 1) and "Sanitizer" not in done.stderr, done.stderr
        return done, json.loads(report.read_text())

    first = refuse(1000000)[1]["nics"][0]["fail_command"]["until_start"] + 1
    # Commands that read the link and the counters come in between, when they please.
    runs = []
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            runs += [(done, report) for done, report in pool.map(refuse, range(first, first + 20))
                     if "could not be rebuilt" in done.stderr]
            if len(runs) >= 6:
                break
    assert len(runs) >= 6
    for done, report in runs:
        assert "revived" in done.stdout and report["violations"] == [], done.stderr
        assert report["nics"][0]["objects_leaked"] == 0


def test_a_timer_signal_disturbs_neither_start_up_nor_rule_changes(folder):
    outcome = finished(folder, nics(LOAD, ""), CHURN, SLEEPING, ["signals"])
    changes, signals = re.search(r"(\d+) changes, (\d+) signals", outcome.stdout).groups()
    assert int(changes) == 1000 and int(signals) > 20 and outcome.stderr == ""
    assert_exact_sums(outcome)


def flap_ten_times(folder, card):
    capture = folder / "out.pcap"
    cards = nics(LIGHT_LOAD, f"card={card},{LIGHT_LOAD},out={capture},fault=link-flap@0+0.3")
    with started(folder, cards, L2FWD, SLEEPING) as outcome:
        outcome.wait_for(lambda: outcome.stderr.count("link up") >= 10)
        wait_for_frames(outcome, capture, 100)
    return outcome


def retry_a_full_queue(folder, fault):
    """The one worker owns both cards, so while it retries, nobody else would look at them."""
    capture, dies = folder / "out.pcap", fault == "unplug"
    cards = nics("gen=64,pps=20000", f"fault={fault}@0.05,out={capture}")
    runtime = SLEEPING + ["--service-interval", 1_000_000]
    with started(folder, cards, CHURN, runtime, ["retry"], status=int(dies)) as outcome:
        outcome.wait_for_message("gone from the PCI bus" if dies else "is being rebuilt")
        if not dies:
            wait_for_frames(outcome, capture, 100)
    return outcome


@after(retry_a_full_queue)
@pytest.mark.parametrize("fault", ["unplug", "cq-overrun"])
def test_a_worker_that_retries_a_failed_queue_is_released(result, fault):
    ports = result.stats["ports"]
    assert ports[0]["rx_packets"] == ports[1]["tx_packets"] + lost(ports[1]["drops"], sending=True)


def stall_beside_faults(folder):
    capture = folder / "out.pcap"
    cards = nics(f"{LIGHT_LOAD},fault=unplug@0.1", "",
                 f"{LIGHT_LOAD},fault=rx-error@2,out={capture}")
    runtime = ["--no-huge", "--idle", "sleep", *TWO_WORKERS]
    with started(folder, cards, CHURN, runtime, ["stall"], status=1) as outcome:
        outcome.wait_for_message("gone from the PCI bus")
        outcome.wait_for_message("is being rebuilt")
        wait_for_frames(outcome, capture, 100)
    return outcome


@after(stall_beside_faults)
def test_a_stalled_worker_holds_up_no_other_ports_recovery(result):
    assert result.stats["ports"][2]["counters"]["rx_queue_rebuilds"] == 1


def die_after_a_failed_rebuild(folder):
    cards = nics(f"{LIGHT_LOAD},fault=rx-error@0,fault=fw-fatal@4")
    with started(folder, cards, planting("no-new-cq"), SLEEPING, status=1) as outcome:
        outcome.wait_for_message("firmware has crashed")
    return outcome


@after(die_after_a_failed_rebuild)
def test_a_death_is_told_though_the_port_had_failed(result):
    assert re.search("could not be rebuilt.*has crashed", result.stats["ports"][0]["failure"])


def die_long_after_the_traffic(folder):
    cards = nics(f"{LIGHT_LOAD},count=160,fault=fw-fatal@4", "fault=fw-fatal@4")
    rules = ["--flow", "0 udp.src=1024 => drop", "--flow", "1 egress udp.src=1025 => drop"]
    with started(folder, cards, L2FWD, SLEEPING + rules, ["-T", 0]) as outcome:
        outcome.wait_for(lambda: outcome.stderr.count("has been recovered,") == 2)
    return outcome


@after(die_long_after_the_traffic)
def test_a_death_does_not_erase_what_rules_dropped(result):
    assert [result.drops(0), result.drops(1)] == [{"rx_rule": 10}, {"tx_rule": 10}]
    assert_exact_sums(result)


@after(flap_ten_times)
@pytest.mark.parametrize("card", CARDS)
def test_traffic_resumes_after_each_flap(result, card):
    assert_exact_sums(result)
    flaps = result.stats["ports"][1]["link_flaps"]
    assert 10 <= flaps <= result.report["nics"][1]["faults"]["link-flap"]
    assert result.drops(1)["tx_link_down"] > 0


def keep_firmware_busy(folder):
    capture = folder / "out.pcap"
    cards = nics(f"{LIGHT_LOAD},out={capture},fault=fw-pause@0.1,fault=rx-error@1")
    with started(folder, cards, L2FWD, SLEEPING) as outcome:
        outcome.wait_for_message("is being rebuilt")
        wait_for_frames(outcome, capture, 100)
    return outcome


@after(keep_firmware_busy)
def test_firmware_that_is_busy_for_12_seconds_is_waited_for(result):
    assert result.report["nics"][0]["faults"] == {"fw-pause": 1, "rx-error": 1}
    assert result.stats["ports"][0]["counters"]["rx_queue_rebuilds"] == 1
    assert_exact_sums(result)


def freeze_the_health_counter(folder):
    with started(folder, nics(""), planting("frozen-health"), SLEEPING) as outcome:
        outcome.wait_for_message("health counter has stood still")
    return outcome


@after(freeze_the_health_counter)
def test_a_health_counter_that_stands_still_is_only_reported(result):
    assert len(result.stderr.splitlines()) == 1 and "failure" not in result.stats["ports"][0]


def refuse_pages(folder, fault):
    capture = folder / "out.pcap"
    cards = nics(f"{LIGHT_LOAD},out={capture},fault={fault}@0.1")
    with started(folder, cards, L2FWD, SLEEPING + ["--log-level", "mlx5:info"]) as outcome:
        outcome.wait_for_message("refused a transfer of pages")
        wait_for_frames(outcome, capture, 500)
    return outcome


@after(refuse_pages)
@pytest.mark.parametrize("fault", ["page-refusal", "cmd-page-refusal"])
def test_firmware_may_refuse_the_pages_that_it_asked_for(result, fault):
    assert "failure" not in result.stats["ports"][0] and "last counts" not in result.stderr
    assert_exact_sums(result)


@after(pause_the_process)
def test_a_process_that_was_stopped_blames_neither_card_nor_worker(result):
    assert result.stderr == ""
    assert_exact_sums(result)


@pytest.mark.alone  # The stop gives the reset only 3 s.
@pytest.mark.parametrize("reset", ["on", "off"])
def test_a_stop_does_not_wait_long_for_a_hung_command(folder, reset):
    """With too few frames to use up the buffers that the card has."""
    cards = nics(f"{LIGHT_LOAD},count=100,reset={reset},fault=cmd-hang@0")
    with started(folder, cards, L2FWD, SLEEPING + ["--duration", 1], ends_itself=True,
                 status=int(reset == "off")) as result:
        pass
    assert (result.stats["buffers_abandoned"] > 0) == (reset == "off")
    assert int(re.search(r"has not finished .* after (\d+) s", result.stderr)[1]) <= 3
    assert "Final statistics" in result.stdout


@after(let_a_card_die)
@pytest.mark.long
@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("fault", DEATHS)
def test_a_dead_card_that_is_not_recovered_fails_its_port_alone(result, card, fault):
    outcome, stop_seconds = result
    ports, wires = outcome.stats["ports"], outcome.report["nics"]
    words, syndrome = DEATHS[fault]
    assert any(part in ports[0]["failure"] for part in words.split("|"))
    assert ports[0]["syndrome"] == syndrome
    assert ["failure" in port for port in ports] == [True, False, False]
    assert_circumstances_are_logged(outcome.stderr, 0)
    assert "(failed)" in outcome.stdout.split("Final statistics")[1]
    assert stop_seconds < 55, "closing a dead card takes libmlx5 60 s for each command"
    assert outcome.stats["buffers_abandoned"] == 0

    for port in 1, 2:
        assert_receive_sum(ports[port], wires[port])
        assert ports[port]["tx_packets"] == wires[port]["wire_out"]
    # A dead card tells nothing of what it dropped, so its own sum starts at what it delivered.
    assert wires[0]["delivered"] == ports[0]["rx_packets"] + ports[0]["drops"]["rx_stopped"] > 0
    assert card_side_drops(ports[0]) - ports[0]["drops"]["rx_stopped"] <= lost(
        wires[0]["dropped"], sending=False)
    for source, sink in (0, 1), (1, 0), (2, 2):
        sent, not_sent = ports[sink]["tx_packets"], lost(ports[sink]["drops"], sending=True)
        assert ports[source]["rx_packets"] == sent + not_sent
    # It may have sent packets that it never completed; those are among tx_stopped.
    unconfirmed = wires[0]["wire_out"] - ports[0]["tx_packets"]
    assert unconfirmed + lost(wires[0]["dropped"], sending=True) == ports[0]["drops"]["tx_stopped"]
    assert unconfirmed == 0 or (fault in ("fw-fatal", "unplug") and 0 < unconfirmed < 128)


def assert_packets_add_up(outcome):
    """What a dead card's wire brought is in no counter, but every packet that it delivered is."""
    ports, wires = outcome.stats["ports"], outcome.report["nics"]
    unread = wires[0]["delivered"] - ports[0]["rx_packets"]
    assert 0 <= unread <= ports[0]["drops"]["rx_stopped"]
    for source, sink in (0, 1), (1, 0):
        sent, not_sent = ports[sink]["tx_packets"], lost(ports[sink]["drops"], sending=True)
        assert ports[source]["rx_packets"] == sent + not_sent
    assert_receive_sum(ports[1], wires[1])
    assert outcome.stats["buffers_abandoned"] == 0


def die_again_and_again(folder, fault, keys, times):
    """Ports 0 and 1 are a pair, and port 2 reflects."""
    capture = folder / "out.pcap"
    cards = nics(f"{keys},{LIGHT_LOAD},fault={fault}@0.2+0.3,fault-limit={times}",
                 f"gen=64,count=200,pps=100,out={capture}", LIGHT_LOAD)
    timeout = 4 if is_sanitized() else 1
    hurried = f",cmd_timeout={timeout}" * (fault == "cmd-hang") + ",mprq_en=1" * (fault == "aer")
    runtime = SLEEPING + RULES + ["-a", PCI[0] + hurried, "-a", PCI[1], "-a", PCI[2]]
    with started(folder, cards, L2FWD, runtime, ["--queues", 2]) as outcome:
        outcome.wait_for(lambda: outcome.has_come_back(times))
        wait_for_frames(outcome, capture, 20)
    return outcome


@after(die_again_and_again)
@pytest.mark.parametrize("fault, keys, times", [
    # A VF's firmware takes fewer pages, and so opens sooner under the sanitizers.
    ("fw-fatal", "card=cx6dx", DEATHS_IN_A_ROW), ("cmd-hang", "card=vf", DEATHS_IN_A_ROW),
    ("reset", "card=vf", DEATHS_IN_A_ROW),
    ("aer", "card=cx5", 2), ("fw-fatal", "card=vf", 2),
    ("fw-fatal", "card=cx4lx,port-owner=off", 2),
])
def test_forwarding_resumes_with_the_same_rules(result, fault, keys, times):
    ports, wires = result.stats["ports"], result.report["nics"]
    sources = {int.from_bytes(frame[34:36], "big")
               for frame in read_pcap(result.folder / "out.pcap")}
    assert sources == set(range(1025, 1040))
    # On a busy host a short timeout may also fail a command that did not hang.
    assert wires[0]["starts"] > wires[0]["faults"][fault] and wires[0]["function_resets"] >= times
    assert wires[0]["faults"][fault] == times or fault == "cmd-hang"
    resets_firmware = fault == "fw-fatal" and keys == "card=cx6dx"
    assert wires[0]["firmware_resets"] == resets_firmware * wires[0]["faults"][fault]
    assert not any("failure" in port for port in ports)
    assert_packets_add_up(result)
    assert_receive_sum(ports[2], wires[2])
    assert ports[2]["rx_packets"] == wires[2]["wire_out"] and ports[2]["link_flaps"] == 0


def refuse_a_step_of_the_recovery(folder):
    """The card dies at its start, so its next commands are those of the second opening."""
    runtime = SLEEPING + RULES + ["--link-wait", 0]

    def commands_of_an_opening():
        done = finished(folder, nics(""), L2FWD, runtime + ["--duration", 0.001], ["--queues", 2])
        return done.report["nics"][0]["fail_command"]["until_start"]

    # On a slow host, readings of the counters come in between.
    opening, outcomes = min(commands_of_an_opening() for _ in range(3)), []
    for share in 0.25, 0.5, 0.75:
        (place := folder / str(share)).mkdir()
        capture, number = place / "out.pcap", int(opening * (1 + share))
        cards = nics(f"{LIGHT_LOAD},out={capture},fault=aer@0,fail-command={number}")
        with started(place, cards, L2FWD, runtime, ["--queues", 2]) as outcome:
            outcome.wait_for_message("has been recovered")
            wait_for_frames(outcome, capture, 20)
        outcomes.append(outcome)
    return outcomes


@after(refuse_a_step_of_the_recovery)
def test_a_try_that_fails_is_followed_by_another(result):
    assert any("is tried again in 0.1 s" in outcome.stderr for outcome in result)
    for outcome in result:
        port = outcome.stats["ports"][0]
        assert port["rx_packets"] == port["tx_packets"] + lost(port["drops"], sending=True)
        assert outcome.stats["buffers_abandoned"] == 0


def stay_dead(folder, app):
    cards = nics(f"{LIGHT_LOAD},fault=unplug@0.1", LIGHT_LOAD)
    runtime = SLEEPING + ["-a", PCI[0] + ",recovery=1", "-a", PCI[1]]
    with started(folder, cards, BUILD / app, runtime, ends_itself=True, status=1) as outcome:
        pass
    return outcome


@after(stay_dead)
@pytest.mark.parametrize("app", ["spinwire-l2fwd", "spinwire-bridge"])
def test_an_app_ends_once_no_port_can_forward(result, app):
    assert re.search("gone from the PCI bus.*not back after 1 s", result.stderr.splitlines()[-1])
    assert result.stats["buffers_abandoned"] == 0


def stop_while_firmware_starts(folder):
    cards = nics(f"{LIGHT_LOAD},boot=8,fault=reset@0", "")
    with started(folder, cards, L2FWD, SLEEPING + ["--duration", 1.5], ends_itself=True,
                 status=1) as outcome:
        pass
    return outcome


@after(stop_while_firmware_starts)
def test_a_stop_does_not_wait_for_a_recovery(result):
    assert "not back by the stop" in result.stats["ports"][0]["failure"]
    assert result.report["nics"][0]["opens"] == 1 and result.stats["buffers_abandoned"] == 0


def unbind(folder):
    capture = folder / "out.pcap"
    cards = nics(f"{LIGHT_LOAD},fault=unbind@0.1", "", f"{LIGHT_LOAD},out={capture}")
    with started(folder, cards, L2FWD, SLEEPING) as outcome:
        outcome.wait_for_message("is detached, as the host asked for it")
        wait_for_frames(outcome, capture, 100)
    return outcome


@after(unbind)
def test_an_unbind_detaches_the_card(result):
    assert [nic["unbound"] for nic in result.report["nics"]] == [True, False, False]
    assert result.report["nics"][0]["objects_abandoned"] == 0
