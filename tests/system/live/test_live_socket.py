"""Finding an app, bad clients, health, and an app's own metrics and commands."""

import contextlib
import os
import signal
import stat
import struct
import subprocess

from live_support import APP, ERROR, NULL_PORT, REQUEST, SPINWIRE, Console, attached, request
from programs import (L2FWD, ONE_WORKER, TIMEOUT, assert_one_message, check, needs_root, nics, run,
                      wait_until, words)


@contextlib.contextmanager
def beside(console, *runtime):
    command = words(APP, ONE_WORKER, NULL_PORT, list(runtime))
    with subprocess.Popen(command, env=console.env, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: console.run("health", "--pid", process.pid).returncode == 0)
            yield process
        finally:
            process.kill()


def test_apps_are_found_and_a_killed_one_is_in_nobodys_way(folder):
    console, odd = Console(folder), "../a b/" + "x" * 200
    assert_one_message(console.run("stats"), "no app is running")
    with beside(console) as first, beside(console) as second:
        assert_one_message(console.run("stats"), f"pid {first.pid}", f"pid {second.pid}", "--pid")
        assert console.json("stats", "--pid", second.pid)["pid"] == second.pid
        first.kill()
        first.wait()
        assert len(console.sockets()) == 2 and console.json("stats")["pid"] == second.pid
        with beside(console, "--file-prefix", odd) as third:
            assert len(console.sockets()) == 2
            assert console.json("stats", "--file-prefix", odd)["instance"] == odd
            assert console.json("stats", "--file-prefix", "spinwire")["pid"] == second.pid
            assert_one_message(console.run("top", "--file-prefix", odd + "y"), "no such app")
            third.send_signal(signal.SIGSTOP)
            assert_one_message(console.run("health", "--pid", third.pid, "--timeout", 1),
                               "did not answer")
        second.terminate()
        assert second.wait(TIMEOUT) == 0
        assert [path for path in console.sockets() if f".{second.pid}." in path.name] == []


@needs_root
def test_root_trusts_no_app_in_a_directory_that_another_user_made():
    script = f"""
        mount -t tmpfs none /run; mount -t tmpfs none /dev/shm
        SPINWIRE_RUN_DIR=/dev/shm/spinwire-0 {L2FWD} --no-huge --idle sleep --duration 60 \\
            --file-prefix planted {' '.join(NULL_PORT)} >/dev/null &
        trap "kill $!" EXIT
        until {SPINWIRE} health --file-prefix planted >/dev/null 2>&1; do kill -0 $!; done
        chown 65534 /dev/shm/spinwire-0
        ! {SPINWIRE} health --file-prefix planted
    """
    check("unshare", "--mount", "sh", "-ec", script)


def test_a_directory_that_others_can_write_is_not_used(folder):
    console = Console(folder)
    console.directory.mkdir()
    console.directory.chmod(0o777)
    done = run(APP, ONE_WORKER, NULL_PORT, "--duration", 0.01, env=console.env)
    assert done.returncode == 0 and "not this user's alone; set SPINWIRE_RUN_DIR" in done.stderr


@needs_root
def test_another_user_is_refused_even_past_the_files_mode(folder):
    with attached(folder, runtime=NULL_PORT) as console:
        (path,) = console.sockets()
        path.chmod(0o666)
        handle = os.open(path, os.O_PATH)
        script = ("import socket; s = socket.socket(socket.AF_UNIX); "
                  f"s.connect('/proc/self/fd/{handle}'); print(s.makefile('rb').read())")
        done = run("/usr/bin/python3", "-c", script, user=65534, pass_fds=[handle], cwd="/")
        os.close(handle)
        assert "another user's" in done.stdout, done.stderr


def test_bad_clients_get_an_error_and_keep_nobody_out(folder):
    loop, unknown_code = "00050000ffffffff0006000000000001", "00ff0000000000000006000000000001"
    with contextlib.ExitStack() as clients, attached(folder, nics("gen=64,pps=2000")) as console:
        assert stat.S_IMODE(console.directory.stat().st_mode) == 0o700
        assert stat.S_IMODE(console.sockets()[0].stat().st_mode) == 0o600
        for data, expected in [
            (b"GET / HTTP/1.0\r\n\r\n", "cannot read"),
            (struct.pack("=II", REQUEST, 16385), "within 16384"),
            (struct.pack("=II", REQUEST, 5) + b"stats", "cut short"),
            (request("stats")[:-2], "did not come whole"),
            (request(), "empty"),
            (request(*["call"] * 65), "too many words"),
            (request("flow-add", "0"), "knows no request"),
            (request("port-set", "0", "fec", "rs", "link"), "has no value"),
            (request("capture", "0", "4", "100", ""), "garbled"),
            (request("capture", "0", "1", "100", loop), "could loop"),
            (request("capture", "0", "1", "100", unknown_code), "could loop or fail"),
        ]:
            kind, text = console.send(data)
            assert kind == ERROR and expected in text
        assert_one_message(console.run("call", "say", "x" * 16384), "within 16384 bytes")

        with console.connect() as gone:
            gone.sendall(request("stats"))
        deaf = clients.enter_context(console.connect())
        deaf.sendall(request("call", "pad", "1000000"))
        for _ in range(40):
            clients.enter_context(console.connect()).sendall(b"SP")
        console.check("call", "ping")
        before = console.port_stats()["tx_packets"]
        wait_until(lambda: console.port_stats()["tx_packets"] > before)
    # The app has ended cleanly, with those clients still connected.
    assert console.sockets() == []


def test_health_follows_the_start_the_link_and_a_stuck_worker(folder):
    with attached(folder, nics(""), own=["late"], ready=False) as console:
        wait_until(lambda: "module" in console.run("call").stdout)
        assert console.check("health", "--live") == "live\n"
        assert_one_message(console.run("health", "--ready"), "has not started")
        console.check("call", "late", "off")
        console.wait_until_ready("--ready")

        console.check("port", 0, "--link", "down")
        wait_until(lambda: "port 0 has no link" in console.run("health", "--ready").stderr)
        console.check("health", "--live")
        console.check("port", 0, "--link", "up")
        console.wait_until_ready()

        console.check("call", "stall", "on")
        wait_until(lambda: "in_app" not in console.json("stats")["pools"][0])
        console.check("call", "ping")
        console.outcome.wait_for_message("has not finished a turn")
        assert_one_message(console.run("health", "--live"), "worker 0 has stopped turning")
        assert console.json("stats")["workers"][0]["stalled"]
        console.check("call", "stall", "off")
        console.wait_until_ready()


def test_a_port_started_by_itself_finds_a_link_that_is_already_up(folder):
    with attached(folder, nics(""), own=["late"], ready=False) as console:
        wait_until(lambda: "module" in console.run("call").stdout)
        console.check("port", 0, "--link", "down")
        console.check("port", 0, "--link", "up")
        wait_until(lambda: console.port_stats()["link"]["state"] == "up")
        console.check("call", "unheard")
        assert console.port_stats()["link"]["state"] == "up"


def test_a_dead_card_is_not_live_but_can_be_looked_at(folder):
    with attached(folder, nics("reset=off,fault=unplug@0.05", ""), ready=False,
                  status=1) as console:
        console.outcome.wait_for_message("port 0 failed")
        assert_one_message(console.run("health", "--live"), "port 0 has failed")
        assert [port["link"]["state"] for port in console.json("port")] == ["failed", "up"]
        assert console.port_stats()["failure"]
        assert_one_message(console.run("port", 0, "--fec", "rs"), "has failed")


def test_an_apps_own_commands_and_metrics(folder):
    with attached(folder, runtime=NULL_PORT) as console:
        assert "say               print each argument\n" in console.check("call")
        assert console.check("call", "say", "a b", "--json", "") == "a b\n--json\n\n"
        assert_one_message(console.run("call", "refuse", "no;\033[2J never"), "no;?[2J never")
        assert_one_message(console.run("call", "refuse"), "gave no reason")
        assert_one_message(console.run("call", "absent"), "no command 'absent'")
        assert len(console.check("call", "pad", 1 << 20)) == 1 << 20
        assert_one_message(console.run("call", "pad", (1 << 20) + 1), "over 1 MiB")
        assert_one_message(console.run("call", "pad", 3 << 20), "over 1 MiB")

        console.check("call", "add", "depth")
        assert console.json("stats")["app"] == {"counters": {"forwarded": 0}, "series": {},
                                                "gauges": {"depth": -5}}
        assert_one_message(console.run("call", "add", "depth"), "already")
        for name in ["", "x" * 129, os.fsdecode(b"\xff")]:
            assert_one_message(console.run("call", "add", name), "UTF-8")
        console.check("call", "forget", "depth")
        console.check("call", "forget", "say")
        assert_one_message(console.run("call", "forget", "forget"), "is running")
        assert console.json("stats")["app"]["gauges"] == {} and "say" not in console.check("call")
