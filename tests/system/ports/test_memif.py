"""net_memif against itself, and against a peer that keeps the rules or breaks them."""

import contextlib
import os
import re
import select
import shutil
import signal
import socket
import stat
import tempfile
from pathlib import Path

import pytest

from captures import assert_same_frames, random_frames, read_pcap, write_pcap
from live_support import Console, watching_drops
from memif_peer import (BUFFER, CONNECT, CONTINUES, DISCONNECT, FLAGS, HEAD, TAIL,
                        TO_CLIENT, TO_SERVER, Client, Server, add_region, add_ring, hello, init,
                        message)
from programs import (BUILD, L2FWD, ONE_WORKER, TIMEOUT, assert_one_message, finished,
                      needs_driver, run, started, wait_until)

pytestmark = needs_driver("memif")

FRAMES = random_frames(8) + [bytes(range(length)) for length in (14, 31, 32, 33, 63, 64, 65)]
JUMBO = (FRAMES[1] * 6)[:9018]


@pytest.fixture
def path():
    """For a socket, whose name must be shorter than pytest's directories may be."""
    with tempfile.TemporaryDirectory() as directory:
        yield f"{directory}/memif"


def vdev(path, keys, number=0):
    return ["--vdev", f"net_memif{number},socket={path},socket-abstract=no,{keys}"]


@contextlib.contextmanager
def echo(folder, path, keys="role=server", own=(), idle="sleep", more=(), **options):
    """With one port, l2fwd sends each frame back on the queue that it came by."""
    runtime = [*ONE_WORKER, "--no-pci", "--link-wait", 0, "--idle", idle, *vdev(path, keys), *more]
    with started(folder, [], L2FWD, runtime, ["--no-mac-updating", *own], **options) as outcome:
        outcome.wait_for_message("no link yet")
        yield outcome


@contextlib.contextmanager
def listening(path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(path)
        listener.listen()
        listener.settimeout(TIMEOUT)
        yield listener


@contextlib.contextmanager
def connected(folder, path, role, **options):
    """Gives l2fwd in that role, and its peer."""
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(listening(path)) if role == "client" else None
        outcome = stack.enter_context(echo(folder, path, f"role={role}", **options))
        with Server(listener) if listener else Client(path) as peer:
            peer.connect()
            outcome.wait_for_message("link up")
            yield outcome, peer


def counters(outcome):
    return outcome.stats["ports"][0]["counters"]


def held_by(outcome):
    """Its descriptors, and its mappings of shared memory."""
    process = Path(f"/proc/{outcome.process.pid}")
    return len(os.listdir(process / "fd")), (process / "maps").read_text().count("memfd:")


def settle(outcome, path):
    """Shows that a sound client is served, and waits until it is forgotten."""
    with Client(path) as client:
        client.connect().assert_echoes(FRAMES)
    outcome.wait_for(lambda: held_by(outcome)[1] == 0)


@pytest.mark.parametrize("first, second", [("server", "client"), ("client", "server")])
def test_a_server_and_a_client_in_one_process(folder, path, first, second):
    wrapping = [FRAMES[0][:56] + number.to_bytes(4, "big") for number in range(1 << 16)]
    frames = wrapping + random_frames(500) + FRAMES + [JUMBO]
    runtime = [*ONE_WORKER, "--no-pci", "--idle", "sleep",
               "--vdev", f"net_pcap0,rx_pcap={write_pcap(folder / 'in', frames)},stop_at_eof=1",
               *vdev(path, f"role={first},bsize=1000"),
               *vdev(path, f"role={second},bsize=1000", 1),
               "--vdev", f"net_pcap1,tx_pcap={folder / 'out'}"]
    outcome = finished(folder, [], L2FWD, runtime, ["--no-mac-updating", "--mtu", 9000])
    assert_same_frames(read_pcap(folder / "out"), frames)
    assert not any(outcome.drops(port) for port in range(4)) and not os.path.exists(path)


@pytest.mark.parametrize("role", ["server", "client"])
def test_chains_of_buffers_and_frames_of_bad_lengths(folder, path, role):
    with connected(folder, path, role, own=["--mtu", 9000],
                   prefix=["env", Console(folder).setting]) as (outcome, peer):
        peer.assert_echoes(FRAMES)
        peer.assert_echoes([JUMBO, FRAMES[0], JUMBO[:2049], JUMBO[:4096]])
        peer.assert_echoes([FRAMES[0], FRAMES[-1]], piece=7)
        with watching_drops(folder, 3) as seen:
            peer.send([b"", bytes(13), JUMBO + b"!", FRAMES[0]])
        assert peer.receive(1) == [FRAMES[0]]
    assert seen == [("rx_bad_frame", 0, b""), ("rx_bad_frame", 13, bytes(13)),
                    ("rx_oversize", len(JUMBO) + 1, JUMBO)]
    assert outcome.drops(0) == {"rx_bad_frame": 2, "rx_oversize": 1}
    assert counters(outcome)["peer_faults"] == 0


def test_a_client_with_more_rings_than_we_have_queues_is_heard_on_all(folder, path):
    with echo(folder, path, own=["--queues", 2]), Client(path, queues=5) as client:
        client.connect()
        for queue in range(5):
            client.send(FRAMES[queue:queue + 2], queue)
            assert client.receive(2, queue % 2) == FRAMES[queue:queue + 2]


def test_ports_share_a_socket_by_id_and_guard_it_by_secret(folder, path):
    other = vdev(path, "role=server,id=9,secret=word", 1)
    with echo(folder, path, more=other) as outcome, Client(path) as one, Client(path) as two:
        one.connect()
        for greeting, reason in [(init(), "has a client"), (init(3), "no port with id=3"),
                                 (init(9), "secret"), (init(9, b"words"), "secret")]:
            with Client(path) as stranger:
                stranger.say(greeting)
                assert reason in stranger.reason()
        two.connect(identity=9, secret=b"word")
        outcome.wait_for(lambda: outcome.stderr.count("link up") == 2)
        one.send(FRAMES)
        assert two.receive(len(FRAMES)) == FRAMES


def test_a_full_ring_and_a_missing_peer_have_their_own_drops(folder, path):
    with echo(folder, path, more=vdev(path, "role=server,id=1", 1)) as outcome:
        with Client(path) as source:
            ring = source.connect().rings[TO_SERVER][0]

            def offer(frames):
                """The second is read only once the first has been dealt with."""
                for batch in (frames, [b""]):
                    source.send(batch)
                    wait_until(lambda: ring[TAIL] == ring.position)

            offer(FRAMES[:3])
            with Client(path) as sink:
                slots = sink.connect(identity=1).rings[TO_CLIENT][0].slots
                outcome.wait_for(lambda: outcome.stderr.count("link up") == 2)
                offer(FRAMES[:1] * slots)
                offer(FRAMES[:5])
            outcome.wait_for_message("link down")
            offer(FRAMES[:4])
    assert outcome.drops(1) == {"tx_link_down": 7, "tx_full": 5}
    assert outcome.stats["ports"][0]["rx_packets"] == 12 + slots


def test_a_worker_whose_ring_is_full_sleeps_only_briefly(folder, path):
    """A long sleep is 100 ms, so those would give at most 20 in the run."""
    runtime = [*ONE_WORKER, "--no-pci", "--idle", "sleep", *vdev(path, "role=server"),
               "--duration", 2]
    with started(folder, [], BUILD / "spinwire-pktgen", runtime, ["-p", 1, "--wait", 0],
                 ends_itself=True) as outcome:
        wait_until(lambda: os.path.exists(path))
        with Client(path) as sink:
            sink.connect()
            outcome.process.wait(TIMEOUT)
    assert outcome.stats["workers"][0]["sleeps"] > 25


def test_the_two_ends_of_a_link_have_different_addresses(folder, path):
    found = set()
    for role in "server", "client":
        with echo(folder, path, f"role={role}") as outcome:
            outcome.wait_for_output("02:")
        found.add(re.search(r"02(:\w\w){5}", outcome.stdout)[0])
    assert len(found) == 2


def test_what_a_peer_leaves_in_its_ring_is_received(folder, path):
    record = ["--vdev", f"net_pcap0,tx_pcap={folder / 'out'}"]
    with echo(folder, path, more=record) as outcome:
        with Client(path) as client:
            ring = client.connect().rings[TO_SERVER][0]
            client.publish = lambda ring: None
            client.send(FRAMES)
            ring[HEAD] = ring.position  # With no interrupt.
        outcome.wait_for(lambda: "link down" in outcome.stderr and held_by(outcome)[1] == 0)
    assert read_pcap(folder / "out") == FRAMES and outcome.drops(0) == {}


@pytest.mark.parametrize("role", ["server", "client"])
def test_interrupts_go_both_ways_when_they_are_asked_for(folder, path, role):
    with connected(folder, path, role) as (outcome, peer):
        out, back = peer.rings[peer.outward][0], peer.rings[1 - peer.outward][0]
        back[FLAGS] = 0
        for frame in FRAMES[:10]:
            wait_until(lambda: out[FLAGS] == 0)
            peer.assert_echoes([frame])
            assert select.select([back.interrupt], [], [], TIMEOUT)[0]
            assert os.eventfd_read(back.interrupt) == 1
    assert counters(outcome)["tx_interrupts"] == 10
    assert outcome.stats["workers"][0]["wakeups"] > 0


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_spinning_worker_makes_no_system_call(folder, path):
    trace = ["env", "ASAN_OPTIONS=detect_leaks=0", "strace", "-D", "-ff", "-o", folder / "calls"]
    with connected(folder, path, "server", idle="spin", prefix=trace) as (outcome, peer):
        peer.assert_echoes(FRAMES)
        (worker,) = [task.name for task in Path(f"/proc/{outcome.process.pid}/task").iterdir()
                     if "worker" in (task / "comm").read_text()]
        before = (folder / f"calls.{worker}").read_text()
        for _ in range(10):
            peer.assert_echoes(FRAMES)
        assert before and (folder / f"calls.{worker}").read_text() == before
        assert peer.rings[TO_SERVER][0][FLAGS] == 1


def test_an_eventfd_that_would_block_holds_up_no_worker(folder, path):
    with connected(folder, path, "server") as (_, client):
        back = client.rings[TO_CLIENT][0]
        os.eventfd_write(back.interrupt, 2**64 - 2)
        for ring in (back, client.rings[TO_SERVER][0]):
            os.set_blocking(ring.interrupt, True)
        back[FLAGS] = 0
        for _ in range(3):
            client.assert_echoes(FRAMES)


def bad_handshakes(client):
    """What to say, with which descriptors, and a part of the reason for being hung up on."""
    ring, size, file = client.rings[TO_SERVER][0], client.size, client.files[0]
    pipe = [client.own(end) for end in os.pipe()]
    read_only = client.own(os.open(f"/proc/self/fd/{file}", os.O_RDONLY))
    return [
        (b"short", [], "5 bytes"), (bytes(200), pipe, "200 bytes"),
        (message(99), pipe * 4, "out of turn"), (init(), [], "out of turn"),
        (hello(), [], "out of turn"), (message(CONNECT), [], "no rings"),
        (add_region(size, 2), [], "without its file"), (add_region(size, 3), [file], "order"),
        (add_region(size + 1, 2), [file], "said to have"), (add_region(0, 2), [file], "said to"),
        (add_region(2**64 - 1, 2), [file], "said to have"),
        (add_region(size, 2), pipe[:1], "not shared memory"),
        (add_region(size, 2), [read_only], "cannot be mapped"),
        (add_ring(1, 0), [], "eventfd"), (add_ring(1, 0), pipe[1:], "eventfd"),
    ] + [(data, [ring.interrupt], reason) for data, reason in [
        (add_ring(1, 0, index=1), "order"), (add_ring(1, 0, region=2), "outside"),
        (add_ring(1, size - 128), "outside"), (add_ring(1, 2**32 - 64), "outside"),
        (add_ring(1, 2), "misaligned"), (add_ring(1, 0, log2_slots=32), "too many slots"),
        (add_ring(1, 0, private=8), "private")]]


def test_a_bad_handshake_is_refused_and_leaves_nothing_behind(folder, path):
    with echo(folder, path) as outcome:
        settle(outcome, path)
        before, number, last = held_by(outcome), 0, False
        while not last:
            with Client(path) as client:
                cases = bad_handshakes(client.share())
                data, fds, reason = cases[number]
                client.say(data, *fds)
                assert reason in client.reason(), number
            number += 1
            last = number == len(cases)
        for greeting, reason in [(init(version=0x100), "1.0"), (init(mode=1), "Ethernet"),
                                 (message(CONNECT), "out of turn")]:
            with Client(path) as client:
                client.say(greeting)
                assert reason in client.reason()
        with Client(path) as client:
            client.share().ask(add_ring(1, 1024), client.rings[TO_SERVER][0].interrupt)
            client.say(message(CONNECT))
            assert "cookie" in client.reason()
        settle(outcome, path)
        outcome.wait_for(lambda: held_by(outcome) <= before)


def test_silent_callers_keep_no_client_out(folder, path):
    with echo(folder, path) as outcome, contextlib.ExitStack() as stack:
        for _ in range(70):
            stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)).connect(path)
        settle(outcome, path)


def bad_slots(size):
    """Flags, region, length and offset."""
    return [(0, 2, 64, 0), (0, 0xffff, 64, 0), (0, 0, 64, size - 63), (0, 0, 64, 2**32 - 1),
            (0, 0, 2**32 - 1, 64), (CONTINUES, 0, 64, size)]


def test_no_descriptor_or_index_of_a_client_leads_outside(folder, path):
    with echo(folder, path) as outcome:
        slots = bad_slots(2 << 20)
        for slot in slots:
            with Client(path) as client:
                ring = client.connect().rings[TO_SERVER][0]
                ring.describe(0, *slot)
                ring.position = 2 if slot[0] else 1
                client.publish(ring)
                assert "frame lies outside" in client.reason()
            with Client(path) as client:
                client.connect().rings[TO_CLIENT][0].describe(0, *slot)
                client.send(FRAMES[:1])
                assert "buffer lies outside" in client.reason()
        for direction, head in [(TO_SERVER, 33), (TO_SERVER, 0xffff), (TO_CLIENT, 33)]:
            with Client(path) as client:
                client.connect(offer=False).rings[direction][0][HEAD] = head
                if direction == TO_CLIENT:
                    client.send(FRAMES[:1])
                assert "index" in client.reason()
        with Client(path) as client:
            ring = client.connect().rings[TO_SERVER][0]
            for ring.position in range(1, ring.slots + 1):
                ring.describe(ring.position, CONTINUES, 0, 1, 0)
            client.publish(ring)
            assert "no end" in client.reason()
        settle(outcome, path)
    assert outcome.drops(0) == {"rx_error": len(slots), "tx_error": len(slots) + 1}
    assert counters(outcome)["peer_faults"] == 2 * len(slots) + 4


def take_away(client, direction):
    """The server comes to a buffer of that direction after its page has gone."""
    out = client.connect().rings[TO_SERVER][0]
    client.assert_echoes(FRAMES[:1])
    out.describe(1, 0, int(direction == TO_SERVER), 64, BUFFER)
    os.ftruncate(client.files[1], 0)
    out.position += 1
    client.publish(out)
    assert "shrunk" in client.reason()


def test_a_region_that_shrinks_ends_only_its_connection(folder, path):
    with echo(folder, path) as outcome:
        for direction in (TO_SERVER, TO_CLIENT):
            with Client(path) as client:
                take_away(client, direction)
        with Client(path) as client:
            os.ftruncate(client.connect(sealed=False).files[0], 0)
            assert "shrunk" in client.reason()
        with Client(path) as client:
            client.share(sealed=False).ask(add_ring(1, 0), client.rings[TO_SERVER][0].interrupt)
            os.ftruncate(client.files[0], 0)
            client.say(message(CONNECT))
            assert "cookie" in client.reason()
        settle(outcome, path)
    assert outcome.drops(0) == {"rx_error": 1, "tx_error": 1}
    assert outcome.stats["ports"][0]["tx_packets"] == 2 + len(FRAMES)


def test_buffers_in_hugepages_work_and_may_be_taken_away(folder, path, hugepages):
    with echo(folder, path, more=["--no-huge"]) as outcome:
        with Client(path, flags=os.MFD_HUGETLB) as client:
            take_away(client, TO_SERVER)
        settle(outcome, path)


def test_any_other_bus_error_still_ends_the_process(folder, path):
    with pytest.raises(AssertionError):
        with connected(folder, path, "server", prefix=["prlimit", "--core=0"]) as (outcome, _):
            outcome.process.send_signal(signal.SIGBUS)
            outcome.process.wait(TIMEOUT)
    assert outcome.process.returncode == -signal.SIGBUS or "Sanitizer" in outcome.stderr


def test_a_bad_server_is_left_and_tried_again(folder, path):
    with listening(path) as listener, echo(folder, path, "id=5,secret=word") as outcome:
        with Server(listener) as server:
            server.say(message(DISCONNECT, "I96s", 0, b"\x1b[2J" + b"x" * 92))
            outcome.wait_for_message("saying '?[2Jxxx")
        with Server(listener) as server:
            ring = server.connect().rings[TO_CLIENT][0]
            assert server.init[:31] == init(5, b"word")[2:33]
            with pytest.raises(PermissionError):
                os.ftruncate(server.file, 0)
            ring.describe(0, 0, 0, 64, len(server.regions[0]) - 63)
            ring.position = 1
            server.publish(ring)
            assert "outside" in server.reason()
        with Server(listener) as server:
            server.connect().assert_echoes(FRAMES)
    assert outcome.drops(0) == {"rx_error": 1}


def test_a_socket_file_is_replaced_only_if_it_is_a_dead_socket(folder, path):
    command = [L2FWD, "--no-pci", *vdev(path, "role=server")]
    Path(path).write_text("precious")
    assert_one_message(run(*command), "cannot listen", path)
    assert Path(path).read_text() == "precious"
    os.unlink(path)
    with listening(path):
        assert_one_message(run(*command), "cannot listen", "role=client")
    assert stat.S_ISSOCK(os.stat(path).st_mode)
    keys = f"role=server,owner-gid={os.getgid()},mac=02:01:02:03:04:05"
    with echo(folder, path, keys) as outcome:
        settle(outcome, path)
    assert "02:01:02:03:04:05" in outcome.stdout and not os.path.exists(path)


@pytest.mark.parametrize("keys, expected", [
    ("role=both", "server or client"), ("zero-copy=maybe", "yes or no"), ("rsize=1024", "1 to 14"),
    ("mac=02:00", "not an address"), ("secret=" + "x" * 24, "at most 23"),
    ("rsize=1,bsize=64", "cannot hold a frame"), ("sockets=a", "no key sockets"),
])
def test_a_bad_key_gets_one_message(path, keys, expected):
    assert_one_message(run(L2FWD, "--no-pci", *vdev(path, keys)), expected)


def test_two_servers_cannot_have_one_id(path):
    done = run(L2FWD, "--no-pci", *vdev(path, "role=server"), *vdev(path, "role=server", 1))
    assert_one_message(done, "its own id")
