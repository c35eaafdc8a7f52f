library_sources += files('check.c', 'fields.c', 'format.c', 'parse.c', 'pattern.c', 'rule_file.c',
                         'rules.c', 'startup.c')
