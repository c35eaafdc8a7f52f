# Like an app, the command sees the public headers alone.
cli_sources = files(
  'main.c',
  'selftest/card.c', 'selftest/counters.c', 'selftest/events.c', 'selftest/exchange.c',
  'selftest/flows.c', 'selftest/frames.c', 'selftest/host.c', 'selftest/main.c',
  'selftest/offloads.c', 'selftest/plan.c', 'selftest/probe_firmware.c',
  'selftest/probe_traffic.c', 'selftest/report.c', 'selftest/rig.c', 'selftest/rss.c',
  'selftest/traffic.c',
)
cli_deps = []
cli_args = []
subdir('host')
subdir('live')
