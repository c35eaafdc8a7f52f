project('spinwire', 'c', version: '0.1.0', license: 'BSD-3-Clause', meson_version: '>=1.0',
        default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=2', 'debug=true'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DSPW_VERSION="@0@"'.format(meson.project_version()),
                      '-DSPW_CHECKED=@0@'.format(get_option('checked').to_int()), language: 'c')
# For everything but the tests.
strict_args = ['-Wconversion', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes']

threads = dependency('threads')
jansson = dependency('jansson')
pcap = dependency('libpcap', required: get_option('pcap'))
ibverbs = dependency('libibverbs')
mlx5 = dependency('libmlx5')

# Each directory lists its sources. What users run is built here, side by side in the build root.
subdir('core')
subdir('drivers')
subdir('tools/sim')

# A subproject gets its parent's level, which by default is 0 and makes packets several times dearer.
# To step through the library, choose level g or the checked build.
is_main = not meson.is_subproject()
optimized = []
if not is_main and get_option('optimization') == '0' and not get_option('checked')
  optimized = ['optimization=2']
endif

# There are two libraries, spinwire and spinwire-checked. Only the sources that have checks are
# compiled for each; core/base/checked.h is for the others. Under -Dchecked=true both are checked.
is_checked = get_option('checked')
common_sources = []
foreach source : library_sources
  common_sources += source in checked_sources ? [] : [source]
endforeach
compiling = {'include_directories': [public_includes, core_includes], 'dependencies': library_deps,
             'gnu_symbol_visibility': 'hidden', 'pic': true, 'override_options': optimized,
             'build_by_default': false}
common = static_library('spinwire-common', common_sources, kwargs: compiling,
                        c_args: strict_args + library_args +
                                (is_checked ? [] : ['-include', 'base/checked.h']))
# The library's objects with every symbol in reach, for the unit tests.
internals = static_library('spinwire-internals', checked_sources, kwargs: compiling,
                           c_args: strict_args + library_args, link_whole: common)
checked_internals = is_checked ? internals : static_library(
  'spinwire-checked-internals', checked_sources, kwargs: compiling, link_whole: common,
  c_args: strict_args + library_args + ['-USPW_CHECKED', '-DSPW_CHECKED=1'])

exports = meson.current_source_dir() / 'core/libspinwire.map'
linking = {'dependencies': library_deps, 'include_directories': public_includes,
           'link_args': '-Wl,--version-script=' + exports,
           'link_depends': exports, 'version': meson.project_version()}
pkgconfig = import('pkgconfig')
libspinwire = shared_library('spinwire', link_whole: internals, kwargs: linking, install: true)
spinwire = declare_dependency(link_with: libspinwire, include_directories: public_includes)
meson.override_dependency('spinwire', spinwire)
pkgconfig.generate(libspinwire, description: 'Polled-mode packet framework for ConnectX')

# In a subproject, and under a sanitizer if it takes compiling, it is built only for what asks for it.
gives_checked = is_main and (is_checked or get_option('b_sanitize') == 'none')
libchecked = shared_library('spinwire-checked', link_whole: checked_internals, kwargs: linking,
                            install: gives_checked, build_by_default: gives_checked)
meson.override_dependency('spinwire-checked', declare_dependency(
  link_with: libchecked, include_directories: public_includes, compile_args: '-DSPW_CHECKED=1'))
if gives_checked
  pkgconfig.generate(libchecked, extra_cflags: '-DSPW_CHECKED=1',
                     description: 'Spinwire, with checks for the mistakes of an app under test')
endif

# A parent project gets the library, and spinwire and spinwire-sim from find_program().
programs = []
# Under /usr the loader finds the library by itself.
rpath = get_option('prefix') == '/usr' ? '' : '$ORIGIN/..' / get_option('libdir')

subdir('apps')
foreach name, sources : is_main ? app_sources : {}
  is_installed = name.startswith('spinwire-')
  app = executable(name, sources, c_args: strict_args, include_directories: app_includes,
                   dependencies: [spinwire, app_deps.get(name, [])], install: is_installed,
                   install_rpath: rpath)
  programs += is_installed ? [app] : []
endforeach

subdir('tools/cli')
cli = executable('spinwire', cli_sources, c_args: strict_args,
                 dependencies: [spinwire, cli_private], install: true, install_rpath: rpath)
meson.override_find_program('spinwire', cli)
programs += cli

sim_model = shared_module('spinwire-sim', sim_model_sources, c_args: strict_args + sim_args,
                          include_directories: sim_includes, dependencies: sim_deps,
                          gnu_symbol_visibility: 'hidden', install: true,
                          install_dir: get_option('libdir') / 'spinwire')
sim_launcher = executable('spinwire-sim', sim_launcher_sources, c_args: strict_args + sim_args,
                          include_directories: sim_launcher_includes,
                          dependencies: [sim_deps, zlib], install: true, link_depends: sim_model)
meson.override_find_program('spinwire-sim', sim_launcher)
programs += sim_launcher

foreach program : is_main ? programs : []
  install_data('tools/completion.bash', rename: program.name(),
               install_dir: get_option('datadir') / 'bash-completion/completions')
endforeach

# help2man runs the programs itself, and knows of no emulator.
man = get_option('man').disable_auto_if(not is_main or meson.is_cross_build())
if find_program('help2man', required: man).found()
  custom_target('man', output: 'man1', command: [files('tools/man'), '@OUTPUT@', programs],
                install: true, install_dir: get_option('mandir'))
endif
# The API's pages are made as they are installed, so no build waits for them.
if find_program('doxygen', required: man).found()
  meson.add_install_script('tools/docs/man3', get_option('mandir') / 'man3')
endif

cmocka = dependency('cmocka', required: get_option('tests').disable_auto_if(not is_main))
if cmocka.found() and pcap.found()
  subdir('tests')
  subdir('tools/cli/test')
endif
