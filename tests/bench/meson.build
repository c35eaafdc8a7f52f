# tools/bench compiles these itself, as an app would. They are listed so that the linters can.
dpdk = dependency('libdpdk', required: false, include_type: 'system')
foreach name : ['alloc_ours', 'flow_rules', 'gaps', 'lockstep_l3fwd', 'lockstep_ours',
                'offload_ours', 'ring_ours', 'routes_ours', 'soft_rules', 'table_ours', 'traffic',
                'turns']
  static_library(name, name + '.c', dependencies: spinwire, build_by_default: false,
                 include_directories: '../../apps/l2fwd')
endforeach
foreach name : dpdk.found() ? ['alloc_dpdk', 'dpdk/eal', 'dpdk/forward', 'dpdk/l3fwd',
                               'offload_dpdk', 'ring_dpdk', 'routes_dpdk', 'table_dpdk'] : []
  static_library(name.underscorify(), name + '.c', dependencies: dpdk, build_by_default: false)
endforeach
static_library('dpdk_card', 'dpdk/card.c', dependencies: sim_client, build_by_default: false,
               include_directories: '../sim')
