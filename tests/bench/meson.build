# tools/bench compiles these itself, as an app would. They are listed so that the linters can.
dpdk = dependency('libdpdk', required: false, include_type: 'system')
foreach name : ['alloc_ours', 'flow_rules', 'gaps', 'lockstep_l3fwd', 'lockstep_ours', 'ring_ours',
                'table_ours', 'traffic', 'turns']
  static_library(name, name + '.c', dependencies: spinwire, build_by_default: false,
                 include_directories: '../../apps/l2fwd')
endforeach
foreach name : dpdk.found() ? ['alloc_dpdk', 'dpdk/eal', 'dpdk/forward', 'dpdk/l3fwd', 'ring_dpdk',
                               'offload_dpdk', 'table_dpdk'] : []
  static_library(name.underscorify(), name + '.c', dependencies: dpdk, build_by_default: false)
endforeach
static_library('offload_ours', 'offload_ours.c', dependencies: spinwire, build_by_default: false)
static_library('dpdk_card', 'dpdk/card.c', dependencies: sim_client, build_by_default: false,
               include_directories: '../sim')
static_library('soft_rules', 'soft_rules.c', dependencies: spinwire, build_by_default: false)
static_library('routes_ours', 'routes_ours.c', dependencies: spinwire, build_by_default: false)
if dpdk.found() and dpdk.version().version_compare('>=24.11')
  static_library('routes_dpdk', 'routes_dpdk.c', dependencies: dpdk, build_by_default: false)
endif
