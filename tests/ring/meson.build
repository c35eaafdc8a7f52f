foreach name : ['stress']
  test('ring-' + name, executable('test_' + name, 'test_@0@.c'.format(name), dependencies: unit_test),
       suite: 'ring', timeout: 120)
endforeach
