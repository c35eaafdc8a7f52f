sim_device_sources = files(
  'caps.c', 'changes.c', 'commands.c', 'compression.c', 'counters.c', 'cq.c', 'device.c',
  'egress.c', 'entries.c', 'eq.c', 'faults.c', 'headers.c', 'infiniband.c', 'ingress.c', 'keys.c',
  'match.c', 'memory.c', 'objects.c', 'qp.c', 'rc.c', 'receive.c', 'registers.c', 'route.c',
  'signature.c', 'startup.c', 'steering.c', 'transmit.c', 'transport.c', 'umr.c', 'vport.c', 'wq.c', 'wqe.c')
