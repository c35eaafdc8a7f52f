unit_test = declare_dependency(link_with: internals, dependencies: [cmocka, library_deps],
                               include_directories: [public_includes, core_includes])
subdir('unit')
subdir('system')
subdir('flow')
subdir('fuzz')
subdir('ring')
subdir('sim')
subdir('bench')
