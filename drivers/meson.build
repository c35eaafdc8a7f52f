library_sources += files('drivers.c', 'null/null.c', 'pcap/pcap.c', 'pcap/pipe.c',
                         'pcap/reader.c', 'pcap/writer.c')
library_sources += files('ring/ring.c')
checked_sources += files('null/null.c', 'pcap/reader.c', 'ring/ring.c')

# The filters of "spinwire capture" are libpcap's.
library_args = ['-DHAVE_PCAP=@0@'.format(pcap.found().to_int())]
library_deps += pcap

subdir('mlx5')
subdir('tap')
subdir('af_xdp')
subdir('memif')
