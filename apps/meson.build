# Apps see the public headers alone.
app_includes = include_directories('common')
app_common = files('common/app.c', 'common/statistics.c')
l2fwd_poller = files('l2fwd/forward.c')
app_sources = {
  'spinwire-l2fwd': app_common + l2fwd_poller + files('l2fwd/main.c', 'l2fwd/options.c'),
  'spinwire-bridge': app_common + files('bridge/main.c', 'bridge/mac_table.c'),
  'example-devx': files('examples/devx.c'),
  'example-events': files('examples/events.c'),
  'example-pipeline': files('examples/pipeline.c'),
  'example-protect': files('examples/protect.c'),
  'example-flows': files('examples/flows.c'),
  'example-forward': files('examples/forward.c'),
}
app_deps = {'spinwire-bridge': [urcu, dependency('liburcu-cds')]}
if import('fs').exists('examples/tap.c')
  app_sources += {'example-tap': files('examples/tap.c')}
endif
