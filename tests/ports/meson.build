# tests/system/test_ports.py runs it for each kind of port.
executable('test_ports', 'far_end.c', 'rig.c', 'test_ports.c', '../unit/support.c',
           include_directories: '../unit', dependencies: [unit_test, pcap])
