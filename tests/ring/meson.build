foreach name : ['calls', 'frozen', 'stress']
  test('ring-' + name, executable('test_' + name, 'test_' + name + '.c', dependencies: unit_test),
       suite: 'ring', timeout: 120)
endforeach

# With a checked ring of its own, so that every build tests the checks.
test('ring-checked', executable('test_checked', 'test_checked.c', ring_sources,
                                c_args: ['-USPW_CHECKED', '-DSPW_CHECKED=1'],
                                dependencies: unit_test),
     suite: 'ring')

if add_languages('cpp', required: false, native: false)
  test('ring-cplusplus', executable('test_cplusplus', 'test_cplusplus.cpp', dependencies: unit_test,
                                    cpp_args: ['-pedantic'], override_options: ['cpp_std=c++11']),
       suite: 'ring')
endif
