public_includes = include_directories('include')
core_includes = include_directories('.', '../drivers')
install_subdir('include/spinwire', install_dir: get_option('includedir'))

urcu = dependency('liburcu-qsbr')
hugetlbfs = cc.find_library('hugetlbfs', has_headers: 'hugetlbfs.h', required: get_option('hugetlbfs'))
zlib = dependency('zlib')
library_deps = [threads, jansson, urcu, zlib, dependency('numa')]
if hugetlbfs.found()
  library_deps += declare_dependency(compile_args: '-DHAVE_HUGETLBFS', dependencies: hugetlbfs)
endif
# The simulator's launcher is built with the first of these too, and the rings' tests with the second.
file_sources = files(
  'file/file.c', 'file/pcap.c', 'file/pcapng.c', 'file/reader.c', 'file/records.c',
  'file/source.c',
)
ring_sources = files(
  'ring/create.c', 'ring/ring.c', 'ring/single.c',
)
library_sources = file_sources + ring_sources + files(
  'base/clock.c', 'base/devargs.c', 'base/error.c', 'base/history.c', 'base/lasting.c',
  'base/lock.c', 'base/log.c', 'base/rlimits.c', 'base/text.c', 'base/thread.c', 'base/util.c',
  'base/wait.c',
  'host/allotment.c', 'host/cgroup.c', 'host/lcores.c', 'host/memory.c', 'host/numa_node.c',
  'host/pages.c', 'host/pci.c', 'host/size.c', 'host/vfio.c',
  'sched/control.c', 'sched/job.c', 'sched/loop.c', 'sched/poller.c', 'sched/rcu.c',
  'sched/manual.c', 'sched/sleep.c', 'sched/timer.c', 'sched/watchdog.c', 'sched/worker.c',
  'base/checked.c', 'mem/copy.c', 'mem/foreign.c', 'sched/guest.c',
  'mem/packet.c', 'mem/pool.c', 'mem/pool_check.c', 'mem/pool_store.c', 'mem/region.c',
  'net/checksum.c', 'net/headers.c', 'net/tunnel.c',
  'net/finish.c',
  'net/rss.c',
  'table/meter.c', 'table/table.c', 'table/table_create.c',
  'table/route_image.c', 'table/route_lookup.c', 'table/route_tree.c', 'table/routes.c',
  'rule/check.c', 'rule/fields.c', 'rule/file.c', 'rule/format.c', 'rule/parse.c', 'rule/pattern.c',
  'rule/reach.c',
  'match/acl.c', 'match/edit.c', 'match/key.c', 'match/matcher.c', 'match/table.c',
  'port/egress.c', 'port/soft_rules.c', 'port/steer.c',
  'port/attach.c', 'port/caps.c',
  'port/capture.c', 'port/clock.c', 'port/config.c', 'port/duties.c', 'port/failure.c',
  'port/offload.c', 'port/software.c',
  'port/change.c', 'port/renewal.c', 'port/rings.c',
  'port/filter.c', 'port/given_rules.c', 'port/link.c', 'port/list.c', 'port/mapping.c',
  'port/phy.c', 'port/port.c', 'port/queue.c', 'port/recovery.c', 'port/rss.c',
  'port/rules.c', 'port/start.c',
  'port/drops.c', 'port/stats.c', 'port/tend.c', 'port/tx_buffer.c',
  'telemetry/answers.c', 'telemetry/capture.c', 'telemetry/census.c', 'telemetry/client.c',
  'telemetry/flows.c', 'telemetry/health.c', 'telemetry/place.c', 'telemetry/ports.c',
  'telemetry/registry.c', 'telemetry/report.c', 'telemetry/port_request.c', 'telemetry/request.c', 'telemetry/server.c',
  'telemetry/reasons.c', 'telemetry/series.c', 'telemetry/stats.c',
  'runtime/options.c', 'runtime/runtime.c', 'runtime/signals.c', 'runtime/testing.c',
)
# Those of them that use SPW_CHECKED, even through a header, and so are compiled for each library.
checked_sources = files(
  'base/checked.c', 'base/lock.c',
  'ring/create.c', 'ring/ring.c', 'sched/loop.c',
  'mem/copy.c', 'mem/packet.c', 'mem/pool.c', 'mem/pool_store.c',
  'table/meter.c', 'table/table.c',
  'port/drops.c', 'port/egress.c', 'port/offload.c', 'port/queue.c', 'port/tx_buffer.c',
  'telemetry/registry.c',
)
