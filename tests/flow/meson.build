test('flow-text', executable('test_text', 'test_text.c', dependencies: support), suite: 'flow')
test('rss', executable('test_rss', 'test_rss.c', dependencies: support), suite: 'flow')
test('acl', executable('test_acl', 'test_acl.c', dependencies: support), suite: 'threads')
test('steering', executable('test_steering', 'test_steering.c', dependencies: support), suite: 'flow')

# The test counts the driver's firmware commands, and makes some of them fail.
test_rules = executable('test_rules', 'test_rules.c', dependencies: support,
                        link_args: ['-Wl,--wrap=mlx5_call', '-Wl,--wrap=mlx5_command'])
test('flow-rules', sim_launcher, suite: 'flow', timeout: 240, depends: sim_model,
     env: {'MALLOC_PERTURB_': '0'},
     args: ['--nic', '0000:7f:00.0,peer=0000:7f:00.1', '--nic', '0000:7f:00.1', '--', test_rules])

# For tests/system/flows.
executable('recorder', 'recorder.c', dependencies: spinwire)

# For tests/system/live.
executable('holder', 'holder.c', link_with: internals, dependencies: library_deps,
           include_directories: [public_includes, core_includes])
