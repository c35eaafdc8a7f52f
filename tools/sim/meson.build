# The way from the installed launcher to its module, so that the prefix can move.
sim_module_path = run_command('realpath', '--canonicalize-missing', '--no-symlinks',
                              '--relative-to', get_option('prefix') / get_option('bindir'),
                              get_option('prefix') / get_option('libdir') / 'spinwire',
                              check: true).stdout().strip()

# The module is preloaded into shells too, where these two runtimes cannot start.
sim_unsanitized = ['-fno-sanitize=address,thread']
sim_args = sim_unsanitized + ['-DSIM_MODULE_FROM_BINDIR="@0@"'.format(sim_module_path)]
sim_includes = include_directories('.')
sim_deps = [threads, jansson, pcap, cc.find_library('dl', required: false),
            declare_dependency(link_args: sim_unsanitized)]

sim_common_sources = files('device/cards.c', 'wires/lane.c')

subdir('device')

sim_model_sources = sim_common_sources + sim_device_sources + files(
  'host/card.c', 'host/iommu.c', 'host/libc.c', 'host/paths.c', 'host/runner.c', 'host/trap.c',
  'host/vfio.c',
  'wires/generator.c', 'wires/wire.c')
if host_machine.cpu_family() == 'x86_64'
  sim_model_sources += files('host/store.c')
endif

sim_launcher_sources = sim_common_sources + files(
  'launcher/complain.c', 'launcher/directory.c', 'launcher/drain.c', 'launcher/main.c',
  'launcher/nic_options.c', 'launcher/options.c', 'launcher/report.c', 'launcher/spawn.c',
  'wires/outside.c')
