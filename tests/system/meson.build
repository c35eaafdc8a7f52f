# Programs that the Python tests run.
shared_module('mistakes', 'helpers/mistakes.c', include_directories: core_includes,
              dependencies: [ibverbs, mlx5, cc.find_library('dl', required: false)],
              override_options: ['b_sanitize=none'])

foreach name : ['changes', 'churn', 'keys', 'objects', 'parse', 'relay', 'stuck', 'traffic', 'wakeups']
  executable(name, 'helpers' / name + '.c', dependencies: [spinwire, threads],
             export_dynamic: name in ['keys', 'objects'])
endforeach
executable('routes', 'helpers/routes.c', dependencies: spinwire)
executable('dropper', 'helpers/dropper.c', dependencies: spinwire)
# test_installing.py compiles this itself. It is listed so that the linters can.
executable('careless', 'helpers/careless.c', dependencies: spinwire, build_by_default: false)
executable('sharing', 'helpers/sharing.c', '../../apps/l2fwd/forward.c',
           include_directories: '../../apps/l2fwd', dependencies: [spinwire, threads])
executable('strays', 'helpers/strays.c', app_common, include_directories: app_includes, dependencies: spinwire)
