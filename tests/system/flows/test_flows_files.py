"""--flow and --flows: the forms that a rule file may take, and what stops the start."""

import pytest

from flow_support import RECORDER, refused, rule_file
from programs import ONE_WORKER, PCI, SIM, assert_one_message, nics, run

RULES = ["priority 1 ipv4.dst=10.0.0.0/8 udp.dst=53 => count, drop", "vlan.id=5 => mark 7, queue 1"]
TEXT = f"# Zürich\n0 {RULES[0]}  # DNS\n\n  \nuplink {RULES[1]}"


def start(*options):
    return run(SIM, nics(""), "--", RECORDER, ONE_WORKER, "-a", f"{PCI[0]},name=uplink",
               "--vdev", "net_null0", "--no-huge", "--duration", "0.001", list(options))


def test_how_a_file_was_saved_makes_no_difference(tmp_path):
    forms = [TEXT.encode(), TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
             TEXT.replace("\n", "\r").upper().encode("latin-1"),
             TEXT.replace(" ", "\t").encode("utf-16"), TEXT.replace(" ", "\xa0").encode(),
             ("\ufeff#\U0001f600\n" + TEXT).replace(" ", "\xa0").encode("utf-16-be")]
    options = []
    for number, form in enumerate(forms):
        # The same rule cannot be given twice, so each file gets another 5.
        (tmp_path / str(number)).write_bytes(form.replace(b"5", b"%d" % (number + 1)))
        options += ["--flows", tmp_path / str(number)]
    done = start(*options)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [f"rule 0 0 {rule}".replace("5", str(number + 1))
                                        for number in range(len(forms)) for rule in RULES]


@pytest.mark.parametrize("content, expected", [
    (b"\xef\xbb\xbf0 udp.dst=5x => drop", ":1:11: expected a value for udp.dst, found '5x'"),
    (b"# a\r\n\r\n\t0 udp.dst=5 => dorp\r\n", ":3:17: expected an action, found 'dorp'"),
    (b"udp.dst=5 => drop", ":1:1: expected a port, found 'udp.dst'"),
    (b"0 => drop\n 7 => drop", ":2:2: expected a port, found '7'"),
    (b"0 egress udp.dst=4789 => vxlan-decap", ":1:3: 0000:7f:00.0 cannot vxlan-decap on egress"),
    (b"0 => drop\n0 \0", ":2:3: expected text, found a NUL"),
    (b"0 \x1b[32m=> drop", ":1:3: expected text, found a terminal's colour"),
    ("0 => drop\n".encode("utf-16") + b"0", " starts as UTF-16, but byte 23 is not"),
    (b"0 => drop\n0 => count", ":2:3: port 0 has a rule with the same priority and matches"),
    (b"0 => queue 8", ":1:3: port 0 has no receive queue 8"),
    (b"0 " + b"x" * 5000, ":1:3: the rule is longer than 4095 bytes"),
    (b"0 => drop\n" * 65537, ":65537:1: a port takes at most 65536 rules"),
    (b"\n" * (2 ** 24 + 1), " is larger than 16 MiB"),
], ids=range(13))
def test_a_bad_rule_stops_the_start(tmp_path, content, expected):
    path = tmp_path / "rules"
    path.write_bytes(content)
    assert_one_message(start("--flows", path), f"{path}{expected}")


def test_rules_that_come_to_nothing_get_a_warning(tmp_path):
    done = run(SIM, nics("", ""), "--", RECORDER, ONE_WORKER, "--duration", "0.001",
               "--flows", rule_file(tmp_path, ["# 0 => drop"]), "--flow", "1 => drop")
    assert done.returncode == 0 and "rules.txt has no rules" in done.stderr
    assert "port 1 has flow rules, but the app has not opened it" in done.stderr


def test_bad_options(tmp_path):
    assert_one_message(start("--flow", "0 tcp.dst=1 => queue"),
                       "--flow '0 tcp.dst=1 => queue', column 21: expected a queue")
    assert_one_message(start("--flows", tmp_path / "none"), "No such file")
    assert_one_message(start("--flows", tmp_path), "Is a directory")


@pytest.mark.parametrize("card, rule, expected", [
    ("cx4lx", "mpls.label=1 => drop", "cannot match mpls.label"),
    ("cx4lx", "ip.proto=47 mpls.label=1 => drop", "FLEX_PARSER_PROFILE_ENABLE=1"),
    ("cx4lx", "udp.dst=1 => set udp.dst=2", "cannot set header fields"),
    ("cx5", "=> vlan-push 1", "cannot vlan-push on received frames"),
    ("cx6dx", "egress vxlan.vni=1 => vxlan-decap", "cannot vxlan-decap on egress frames")])
def test_what_a_card_cannot_do_is_refused_by_name(tmp_path, card, rule, expected):
    refused(tmp_path, card, [f"0 {rule}"], "rules.txt:1:3: ", expected)
