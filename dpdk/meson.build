# A project of its own, which builds on Spinwire as any app does. tools/dpdk/build sets it up.
project('spinwire-dpdk', 'c', license: 'BSD-3-Clause', meson_version: '>=1.0',
        default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=3', 'debug=true'])

cc = meson.get_compiler('c')
spinwire = dependency('spinwire')
libdpdk = dependency('libdpdk', version: ['>=22.11', '<25'], include_type: 'system')

# The installed headers come first, and the source has those that they lack.
driver_args = ['-D_GNU_SOURCE', '-DALLOW_INTERNAL_API', '-DALLOW_EXPERIMENTAL_API']
source = get_option('dpdk_source')
foreach folder : source == '' ? [] : ['lib/ethdev', 'lib/eal/include', 'drivers/bus/vdev']
  driver_args += '-idirafter' + source / folder
endforeach
dpdk_libdir = libdpdk.get_variable('libdir')
dpdk = declare_dependency(compile_args: driver_args,
                          dependencies: [libdpdk, cc.find_library('rte_bus_vdev', dirs: dpdk_libdir)])
strict_args = ['-Wconversion', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes']

# Debian's -march=corei7 would also tune for it, which splits AVX2's loads and stores in two.
add_project_arguments(cc.get_supported_arguments('-mtune=generic'), language: 'c')

sources = files(
  'filter.c',
  'flow.c',
  'flow_actions.c',
  'flow_pattern.c',
  'link.c',
  'memory.c',
  'mempools.c',
  'ops.c',
  'queue.c',
  'rss.c',
  'runtime.c',
  'rx.c',
  'stats.c',
  'tx.c',
  'vdev.c',
)
shared_library('rte_net_spinwire', sources, c_args: strict_args, gnu_symbol_visibility: 'hidden',
               dependencies: [spinwire, dpdk, dependency('threads')], install: true)

# Once it is installed, programs find the driver through this, with no -d.
libdir = get_option('prefix') / get_option('libdir')
loader = shared_library(
  'spinwire-dpdk-loader', 'loader.c', gnu_symbol_visibility: 'hidden', dependencies: dpdk,
  c_args: strict_args + '-DDRIVER_PATH="@0@/librte_net_spinwire.so"'.format(libdir),
  install: true, install_dir: libdir / 'spinwire')
install_symlink('librte_net_spinwire.so', pointing_to: libdir / 'spinwire/libspinwire-dpdk-loader.so',
                install_dir: cc.get_define('RTE_EAL_PMD_PATH', dependencies: dpdk).strip('"'))

# For tests/dpdk/test_mbufs.py, which builds it.
executable('mbufs', '../tests/dpdk/mbufs.c', build_by_default: false,
           dependencies: [dpdk, dependency('threads'),
                          dependency('cmocka', required: false, disabler: true)])
# tools/bench compiles this itself. It is listed so that the linters can.
static_library('our_port', '../tests/bench/dpdk/our_port.c', dependencies: [spinwire, dpdk],
               build_by_default: false)
