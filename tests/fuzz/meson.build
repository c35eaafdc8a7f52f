# Never built: it tells the linters how these files are compiled.
static_library('fuzz-targets', 'fuzz_capture.c', 'fuzz_devargs.c', 'fuzz_flow.c', 'fuzz_frame.c',
               'fuzz_options.c', dependencies: unit_test, build_by_default: false)
static_library('fuzz-routes', 'fuzz_routes.c', include_directories: app_includes,
               dependencies: unit_test, build_by_default: false)

executable('replay_completions', 'replay.c', 'fuzz_completions.c', dependencies: unit_test)

# libFuzzer is clang's. Only the code under test is compiled again, with its checks; the rest comes
# from the library as it is. test_fuzz.py builds these, so that nothing else needs clang.
clang = find_program('clang', required: false)
if not clang.found()
  subdir_done()
endif

root = meson.project_source_root()
flags = ['-std=gnu11', '-O1', '-g1', '-D_GNU_SOURCE', '-DSPW_VERSION="fuzz"',
         '-DSPW_CHECKED=@0@'.format(get_option('checked').to_int()),
         '-I' + root / 'core', '-I' + root / 'drivers', '-I' + root / 'core/include',
         '-I' + root / 'apps/common', '-idirafter', mlx5.get_variable('includedir'),
         '-fsanitize=address,undefined', '-fno-sanitize-recover=all']
libraries = ['-libverbs', '-lmlx5', '-ljansson', '-lurcu-qsbr', '-lurcu-common', '-lnuma',
             '-lpcap', '-lz', '-lmnl']
if hugetlbfs.found()
  libraries += '-lhugetlbfs'
endif
if have_af_xdp
  libraries += ['-lxdp', '-lbpf']
endif
compile = generator(clang, output: '@BASENAME@.o', depfile: '@BASENAME@.d',
                    arguments: flags + ['-fsanitize=fuzzer-no-link', '-MD', '-MF', '@DEPFILE@',
                                        '-c', '@INPUT@', '-o', '@OUTPUT@'])

receive = ['drivers/mlx5/rx/rx', 'drivers/mlx5/rx/chains', 'drivers/mlx5/rx/strides',
           'drivers/mlx5/rx/vector', 'drivers/mlx5/rx/vector_strides']
fuzzers = []
foreach name, under_test : fuzzed + {
  'options': ['core/runtime/options', 'core/host/lcores', 'core/base/log', 'core/base/text'],
  'devargs': ['core/base/devargs', 'core/host/pci', 'core/base/text'],
  'flow': ['core/rule/check', 'core/rule/fields', 'core/rule/format', 'core/rule/parse',
           'core/rule/pattern'],
  'capture': ['core/file/pcap', 'core/file/pcapng', 'core/file/reader', 'core/file/source'],
  'completions': receive,
  'routes': ['apps/l3fwd/route_file'],
  'frame': ['core/net/checksum', 'core/net/headers', 'core/net/tunnel', 'core/match/edit',
            'core/match/key'],
}
  sources = ['fuzz_' + name + '.c']
  foreach source : under_test
    sources += root / source + '.c'
  endforeach
  fuzzers += custom_target('fuzz_' + name, output: 'fuzz_' + name,
                           input: [compile.process(sources), internals], build_by_default: false,
                           command: [clang, '-fsanitize=fuzzer,address,undefined', '@INPUT@',
                                     libraries, '-o', '@OUTPUT@'])
endforeach
alias_target('fuzzers', fuzzers)
