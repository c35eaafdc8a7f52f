library_sources += files('create.c', 'ring.c', 'single.c')
