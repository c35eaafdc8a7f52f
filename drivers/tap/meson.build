tap_mnl = dependency('libmnl', required: get_option('tap'))
have_tap = tap_mnl.found() and cc.has_header('linux/if_tun.h', required: get_option('tap'))
library_args += '-DHAVE_TAP=@0@'.format(have_tap.to_int())
if have_tap
  library_deps += tap_mnl
  library_sources += files('../common/interface.c', '../common/netlink.c', 'queues.c', 'tap.c')
  checked_sources += files('queues.c')
endif
