"""Flow rules: in software, and on the model, which says nothing of how long a card takes."""

from harness import BUILD, Result, benchmark, compile_ours, figure, interleave


@benchmark("microseconds/rule")
def flow_rules_scale() -> Result:
    """Adding and removing 10,000 rules, with 1,000 as the peer: a ratio of 1 is linear."""
    program = compile_ours("flow_rules.c")
    command = [BUILD / "spinwire-sim", "--nic", "0000:7f:00.0", "--", program, "--no-huge", "--"]
    return interleave(lambda: figure(*command, 10_000), lambda: figure(*command, 1000))


@benchmark("ns/packet")
def soft_rules_scale() -> Result:
    """Receiving on a null port with 10,000 rules over 8 masks, with 8 rules as the peer."""
    command = [compile_ours("soft_rules.c"), "--no-huge", "--no-pci", "--vdev", "net_null0", "--"]
    return interleave(lambda: figure(*command, 10_000), lambda: figure(*command, 8), seconds=5)
