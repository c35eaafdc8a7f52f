library_args += '-DHAVE_MEMIF=0'
