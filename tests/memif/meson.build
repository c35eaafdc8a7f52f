if have_memif
  under_test = []
  foreach name : ['channel', 'handshake', 'interrupts', 'rx', 'session', 'shared_memory', 'tx']
    under_test += 'drivers/memif' / name
  endforeach
  fuzzed += {'memif': under_test}
  test('memif', executable('test_memif', 'test_memif.c', '../unit/support.c',
                           include_directories: '../unit', dependencies: unit_test),
       suite: 'threads', timeout: 120)
endif

# tools/bench compiles this itself. It is listed so that the linters can.
static_library('memif_ends', '../bench/memif_ends.c', dependencies: spinwire, build_by_default: false)
