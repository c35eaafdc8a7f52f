# For tests/system/made_up_host.py.
shared_module('kernel', 'kernel.c', dependencies: cc.find_library('dl', required: false),
              override_options: ['b_sanitize=none'])
