library_args += '-DHAVE_AF_XDP=0'
