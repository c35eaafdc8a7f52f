unit_test = declare_dependency(link_with: internals, dependencies: [cmocka, library_deps],
                               include_directories: [public_includes, core_includes])
# A fuzzer's name, and the sources that it covers. Each directory may add to these.
fuzzed = {}
subdir('abi')
subdir('host')
subdir('live')
subdir('memif')
subdir('pktgen')
subdir('unit')
subdir('ports')
subdir('table')
subdir('files')
subdir('system')
subdir('flow')
subdir('fuzz')
subdir('ring')
subdir('sim')
subdir('bench')

# It sees what a user's copy of it would.
test('example-flood', executable('test_flood', '../apps/examples/flood/flood.c',
                                 '../apps/examples/flood/test_flood.c',
                                 dependencies: [spinwire, cmocka]),
     suite: 'core')
