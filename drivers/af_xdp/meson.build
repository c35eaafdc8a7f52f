xdp_deps = [dependency('libxdp', required: get_option('af_xdp')),
            dependency('libbpf', version: '>=1.0', required: get_option('af_xdp')),
            dependency('libmnl', required: get_option('af_xdp'))]
have_af_xdp = xdp_deps[0].found() and xdp_deps[1].found() and xdp_deps[2].found()
library_args += '-DHAVE_AF_XDP=@0@'.format(have_af_xdp.to_int())
if have_af_xdp
  library_deps += xdp_deps
  library_sources += files('af_xdp.c', 'card.c', 'channel.c', 'checksum.c', 'drops.c', 'filter.c',
                           'program.c', 'queues.c', 'umem.c')
  checked_sources += files('queues.c', 'umem.c')
  if not have_tap
    library_sources += files('../common/interface.c', '../common/netlink.c')
  endif
endif
