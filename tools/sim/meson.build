sim_args = []
sim_includes = include_directories('.')
sim_deps = [threads]
sim_model_sources = files('main.c')
sim_launcher_sources = files('main.c')
