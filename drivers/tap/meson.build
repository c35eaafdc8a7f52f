have_tap = cc.has_header('linux/if_tun.h', required: get_option('tap'))
library_args += '-DHAVE_TAP=@0@'.format(have_tap.to_int())
if have_tap
  library_sources += files('../interface.c', 'queues.c', 'tap.c')
endif
