public_includes = include_directories('include')
core_includes = include_directories('.')
install_subdir('include/spinwire', install_dir: get_option('includedir'))

library_deps = [threads]
library_sources = files(
  'error.c',
)
subdir('ring')
