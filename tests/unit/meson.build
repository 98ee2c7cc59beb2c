unit_sources = [
  'test_filter.c',
  'test_path.c',
  'test_text.c',
  'test_address.c',
  'test_dns.c',
  'test_inspect.c',
  'test_proxy.c',
  'test_rules.c',
  'test_packages.c',
  'test_plain.c',
  'test_redact.c',
  'test_tree.c',
  'test_user.c',
]

test('unit', executable('unit', unit_sources,
  include_directories: top, link_with: all,
  dependencies: [dependency('criterion', include_type: 'system'), gateway_libraries, start_libraries],
  link_args: '-Wl,--no-gc-sections', # Criterion finds tests by their section
  c_args: ['-Wno-conversion', '-Wno-sign-conversion', '-Wno-shadow', '-Wno-missing-prototypes',
           '-Wno-format-nonliteral']),
  workdir: meson.current_source_dir(), protocol: 'tap', args: ['--tap=-', '--quiet'])
