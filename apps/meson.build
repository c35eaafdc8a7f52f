# Apps see the public headers alone.
app_includes = include_directories('common')
app_common = files('common/app.c', 'common/lifeline.c', 'common/statistics.c')
l2fwd_poller = files('l2fwd/forward.c')
l3fwd_kernel = not have_tap ? [] : files(
  'l3fwd/kernel/kernel.c', 'l3fwd/kernel/messages.c', 'l3fwd/kernel/rib.c', 'l3fwd/kernel/twins.c')
app_sources = {
  'spinwire-l2fwd': app_common + l2fwd_poller + files(
    'l2fwd/main.c', 'l2fwd/options.c', 'l2fwd/paths.c'),
  'spinwire-l3fwd': app_common + l3fwd_kernel + files(
    'l3fwd/commands.c', 'l3fwd/exceptions.c', 'l3fwd/forward.c', 'l3fwd/hops.c', 'l3fwd/main.c',
    'l3fwd/options.c', 'l3fwd/ports.c', 'l3fwd/route_file.c', 'l3fwd/sift.c'),
  'spinwire-bridge': app_common + files(
    'bridge/forward.c', 'bridge/mac_table.c', 'bridge/main.c', 'bridge/members.c'),
  'spinwire-pktgen': app_common + files(
    'pktgen/frames.c', 'pktgen/histogram.c', 'pktgen/main.c', 'pktgen/options.c',
    'pktgen/receiver.c', 'pktgen/replay.c', 'pktgen/report.c', 'pktgen/rig.c', 'pktgen/search.c',
    'pktgen/sender.c', 'pktgen/trial.c'),
  'example-devx': files('examples/devx.c'),
  'example-events': files('examples/events.c'),
  'example-nat': files('examples/nat.c'),
  'example-pipeline': files('examples/pipeline.c'),
  'example-protect': files('examples/protect.c'),
  'example-recorder': files('examples/recorder/main.c', 'examples/recorder/files.c'),
  'example-tap': files('examples/tap.c'),
  'example-flood': files('examples/flood/flood.c', 'examples/flood/main.c'),
  'example-flows': files('examples/flows.c'),
  'example-forward': files('examples/forward.c'),
}
app_deps = {
  'spinwire-bridge': [urcu, dependency('liburcu-cds')],
  'spinwire-l3fwd': [threads,
                     have_tap ? [tap_mnl, declare_dependency(compile_args: '-DHAVE_TAP')] : []],
  'spinwire-pktgen': [jansson],
  'example-recorder': [threads],
}
