# tests/system/ports/test_ports.py runs it for each kind of port.
executable('test_ports', 'far_end.c', 'rig.c', 'test_ports.c', '../unit/support.c',
           include_directories: '../unit', dependencies: [unit_test, pcap])

# tests/system/ports/test_offloads_everywhere.py does the same with this one.
executable('offloads', 'far_end.c', 'offloads.c', 'rig.c', '../unit/support.c',
           include_directories: '../unit', dependencies: [unit_test, pcap],
           link_args: '-Wl,--wrap=mlx5dv_devx_general_cmd')
test('offload-limits', executable('test_offload_limits', 'test_offload_limits.c',
                                  dependencies: support), suite: 'threads', timeout: 120)

# tests/system/ports/test_attach.py also runs it for each kind of port.
test('ring-port', executable('test_ring_port', 'test_ring_port.c', dependencies: support),
     suite: 'threads', timeout: 120)
test('attach', sim_launcher, suite: 'threads', timeout: 240, depends: sim_model,
     args: ['--nic', '0000:7f:00.0,peer=0000:7f:00.1', '--nic', '0000:7f:00.1',
            '--nic', '0000:7f:00.2', '--',
            executable('test_attach', 'test_attach.c', '../unit/support.c',
                       include_directories: '../unit', dependencies: unit_test)])

# tools/bench compiles this itself. It is listed so that the linters can.
static_library('veth_ends', '../bench/veth_ends.c', dependencies: spinwire, build_by_default: false)

if have_af_xdp
  shared_module('pretend_card', 'pretend_card.c', override_options: ['b_sanitize=none'],
                dependencies: [xdp_deps, cc.find_library('dl', required: false)])
endif
