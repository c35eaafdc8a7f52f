# rte_meter's marking is inline, so its header is all that is needed.
rte_meter = dependency('libdpdk', required: false, include_type: 'system')
test('meter', executable('test_meter', 'test_meter.c',
                         c_args: '-DHAVE_DPDK=@0@'.format(rte_meter.found().to_int()),
                         dependencies: [support, rte_meter.partial_dependency(compile_args: true,
                                                                              includes: true)]),
     suite: 'core')
test('tx-buffer', executable('test_tx_buffer', 'test_tx_buffer.c', dependencies: support),
     suite: 'threads', timeout: 120)
test('table', executable('test_table', 'test_table.c', dependencies: support), suite: 'core',
     timeout: 120)
test('routes', executable('test_routes', 'test_routes.c', dependencies: support),
     suite: 'threads', timeout: 300)
test('routes-limits', executable('test_routes_limits', 'test_routes_limits.c',
                                 dependencies: support, link_args: '-Wl,--wrap=memory_alloc'),
     suite: 'core', timeout: 300)
