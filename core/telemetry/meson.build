library_sources += files(
  'answers.c', 'capture.c', 'census.c', 'client.c', 'flows.c', 'health.c', 'place.c', 'ports.c',
  'registry.c', 'request.c', 'server.c', 'stats.c', 'tap.c',
)
