# These tests spend longer being compiled than run, so they are optimized less than the library.
support = declare_dependency(dependencies: unit_test, include_directories: '.', compile_args: '-O1',
                             link_with: static_library('support', 'support.c', dependencies: unit_test))

foreach name, suite : {'metrics': 'threads',
                       'options': 'core', 'packets': 'threads', 'workers': 'threads', 'rcu': 'threads',
                       'copies': 'threads',
                       'port_clock': 'core', 'drops': 'threads', 'receive': 'mlx5'}
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: support),
       suite: suite, timeout: 120)
endforeach

test_mlx5 = executable('test_mlx5', 'test_mlx5.c', dependencies: support)
foreach card : ['cx6dx', 'cx5', 'cx4lx', 'vf']
  test('mlx5-' + card, sim_launcher, suite: 'mlx5', timeout: 240, depends: sim_model,
       args: ['--nic', '0000:7f:00.0,peer=0000:7f:00.1,card=' + card,
              '--nic', '0000:7f:00.1,card=' + card, '--', test_mlx5, card])
endforeach

test('faults', sim_launcher, suite: 'threads', timeout: 240, depends: sim_model,
     args: ['--nic', '0000:7f:00.0', '--nic', '0000:7f:00.1',
            '--nic', '0000:7f:00.2,reset=off,fault=fw-fatal@0.001', '--nic', '0000:7f:00.3,fail-map=2',
            '--',
            executable('test_faults', 'test_faults.c', dependencies: support)])

test('faults-combined', sim_launcher, suite: 'threads', timeout: 240, depends: sim_model,
     args: ['--nic', '0000:7f:00.0,reset=off,fault=fw-fatal@0.001',
            '--nic', '0000:7f:00.1,fault=cq-overrun@0',
            '--nic', '0000:7f:00.2,reset=off,fault=cmd-hang@0', '--nic', '0000:7f:00.3,gen=64,count=100',
            '--nic', '0000:7f:00.4,fault=cq-overrun@0', '--nic', '0000:7f:00.5,reset=off,fault=fw-fatal@0.5',
            '--nic', '0000:7f:00.6,gen=64,count=1,reset=off,fault=fw-fatal@0.5', '--nic', '0000:7f:00.7',
            '--nic', '0000:7e:00.0,fault=cq-overrun@0', '--',
            executable('test_faults_combined', 'test_faults_combined.c', dependencies: support)])

dead_cards_leak = 'suppressions=' + meson.current_source_dir() / '../system/support/dead_cards.supp'
test('recovery', sim_launcher, suite: 'threads', timeout: 240, depends: sim_model,
     env: {'MALLOC_PERTURB_': '0', 'LSAN_OPTIONS': dead_cards_leak},
     args: ['--nic', '0000:7f:00.0,peer=0000:7f:00.1', '--nic', '0000:7f:00.1',
            '--nic', '0000:7f:00.2,fault=fw-fatal@0.001',
            '--nic', '0000:7f:00.3,fault=reset@0+0.23', '--',
            executable('test_recovery', 'test_recovery.c', dependencies: support)])

test('foreign', sim_launcher, suite: 'threads', timeout: 240, depends: sim_model,
     env: {'LSAN_OPTIONS': dead_cards_leak},
     args: ['--nic', '0000:7f:00.0,peer=0000:7f:00.1', '--nic', '0000:7f:00.1', '--nic',
            '0000:7f:00.2,gen=64,pps=10000,fault=tx-error@0+0.05,fault=rx-error@0.02+0.05,fault=fw-fatal@0.12',
            '--', executable('test_foreign', 'test_foreign.c', dependencies: support)])

test('control', sim_launcher, suite: 'threads', timeout: 240, depends: sim_model,
     env: {'LSAN_OPTIONS': dead_cards_leak},
     args: ['--nic', '0000:7f:00.0,fault=cmd-hang@0.05', '--nic', '0000:7f:00.1,fault=tx-error@0+0.005',
            '--nic', '0000:7f:00.2,fault=tx-error@0+0.005', '--nic', '0000:7f:00.3,gen=64,pps=10000',
            '--nic', '0000:7f:00.4,gen=64,pps=10000,fault=tx-error@0+0.02,fault=rx-error@0+0.03',
            '--nic', '0000:7f:00.5', '--nic', '0000:7f:00.6,gen=64,pps=10000', '--',
            executable('test_control', 'test_control.c', dependencies: support)])

test_change = executable('test_change', 'test_change.c', dependencies: support)
test('change', sim_launcher, suite: 'threads', timeout: 240, depends: sim_model,
     args: ['--nic', '0000:7f:00.0,peer=0000:7f:00.1,command-latency=0.0002', '--nic', '0000:7f:00.1',
            '--', test_change])
test('change-in-lock-step', sim_launcher, suite: 'mlx5', timeout: 240, depends: sim_model,
     args: ['--lock-step', '--nic', '0000:7f:00.0,peer=0000:7f:00.1', '--nic', '0000:7f:00.1', '--',
            test_change, 'lock-step'])

# It overruns a CQ on purpose, so a Python test runs it and reads the simulator's report.
executable('test_devx', 'test_devx.c', dependencies: support)

# In lock step a started port sends nothing by itself, which keeps its transmit queues full.
test('accounts', sim_launcher, suite: 'mlx5', timeout: 240, depends: sim_model,
     args: ['--lock-step', '--nic', '0000:7f:00.0', '--nic', '0000:7f:00.1', '--nic', '0000:7f:00.2',
            '--nic', '0000:7f:00.3', '--',
            executable('test_accounts', 'test_accounts.c', dependencies: support)])

test('transmit', sim_launcher, suite: 'mlx5', timeout: 240, depends: sim_model,
     args: ['--lock-step', '--nic', '0000:7f:00.0,peer=0000:7f:00.0', '--',
            executable('test_transmit', 'test_transmit.c', dependencies: [support, zlib])])
