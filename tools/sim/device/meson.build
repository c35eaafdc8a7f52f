sim_device_sources = files(
  'base/commands.c', 'base/eq.c', 'base/headers.c', 'base/keys.c', 'base/memory.c', 'base/model.c',
  'base/objects.c', 'base/umr.c',
  'port/counters.c', 'port/registers.c', 'port/vport.c',
  'steering/changes.c', 'steering/counters.c', 'steering/entries.c', 'steering/match.c',
  'steering/route.c', 'steering/steering.c',
  'datapath/compression.c', 'datapath/cq.c', 'datapath/egress.c', 'datapath/ingress.c',
  'datapath/receive.c', 'datapath/rmp.c', 'datapath/transmit.c', 'datapath/transport.c',
  'datapath/swp.c', 'datapath/wq.c', 'datapath/wqe.c',
  'rdma/dct.c', 'rdma/infiniband.c', 'rdma/qp.c', 'rdma/rc.c', 'rdma/signature.c',
  'fw/caps.c', 'fw/commands.c', 'fw/general.c', 'fw/startup.c', 'fw/users.c',
  'device.c', 'faults.c',
)
