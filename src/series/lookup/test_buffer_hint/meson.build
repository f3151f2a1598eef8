# Copyright (c) 2026, PostgreSQL Global Development Group

if not get_option('injection_points')
  subdir_done()
endif

test_install_libs += shared_module('test_buffer_hint',
  files('test_buffer_hint.c'),
  kwargs: pg_test_mod_args,
)

test_install_data += files(
  'test_buffer_hint.control',
  'test_buffer_hint--1.0.sql',
)

tests += {
  'name': 'test_buffer_hint',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'regress': {
    'sql': ['test_buffer_hint'],
    # Injection points affect the whole cluster.
    'runningcheck': false,
  },
}
