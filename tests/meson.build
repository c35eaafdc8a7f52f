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
