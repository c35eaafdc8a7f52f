library_args += '-DHAVE_TAP=0'
