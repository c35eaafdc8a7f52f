ring_sources = files('create.c', 'ring.c', 'single.c')
library_sources += ring_sources
