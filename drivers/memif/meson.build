have_memif = get_option('memif').allowed()
library_args += '-DHAVE_MEMIF=@0@'.format(have_memif.to_int())
if have_memif
  library_sources += files('channel.c', 'driver.c', 'handover.c', 'handshake.c', 'interrupts.c',
                           'link.c', 'listener.c', 'rx.c', 'session.c', 'settings.c',
                           'shared_memory.c', 'tx.c')
  checked_sources += files('rx.c')
endif
