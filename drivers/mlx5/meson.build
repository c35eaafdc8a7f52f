library_deps += [ibverbs, mlx5]
library_sources += files(
  'fw/caps.c', 'fw/command.c', 'fw/context.c', 'fw/eq.c', 'fw/health.c', 'fw/object.c', 'fw/pci.c',
  'fw/reset.c', 'fw/trace.c',
  'queue/memory.c',
  'rx/chains.c', 'rx/plan.c', 'rx/queue.c', 'rx/rx.c', 'rx/strides.c', 'rx/vector.c',
  'rx/vector_strides.c',
  'tx/inner.c', 'tx/mpw.c', 'tx/queue.c', 'tx/send.c', 'tx/tx.c', 'tx/vector.c',
  'steering/chain.c', 'steering/changes.c', 'steering/counts.c',
  'steering/filter.c', 'steering/layout.c',
  'steering/match.c', 'steering/objects.c', 'steering/overlap.c', 'steering/regroup.c',
  'steering/rss.c', 'steering/rules.c', 'steering/table.c', 'steering/tunnels.c',
  'port/clock.c', 'port/counters.c', 'port/link.c', 'port/phy.c', 'port/phy_trouble.c',
  'devx/channel.c', 'devx/commands.c', 'devx/kinds.c', 'devx/objects.c', 'devx/subjects.c',
  'devx/uses.c',
  'mkey/keys.c', 'mkey/layout.c', 'mkey/poll.c', 'mkey/post.c', 'mkey/qp.c', 'mkey/signature.c',
  'change.c', 'driver.c', 'events.c', 'queue_log.c', 'recovery.c', 'revival.c',
)
checked_sources += files(
  'rx/chains.c', 'rx/queue.c', 'rx/rx.c', 'rx/strides.c', 'rx/vector.c', 'rx/vector_strides.c',
  'tx/mpw.c', 'tx/send.c', 'tx/tx.c', 'tx/vector.c',
)
