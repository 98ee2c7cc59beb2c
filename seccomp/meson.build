filter_sources = files('compile.c', 'tables.c')
stock_filters = custom_target(output: 'stock.c', capture: true,
  command: executable('generate', 'generate.c', filter_sources,
                      include_directories: top, link_with: base, dependencies: seccomp))
filter = static_library('filter', filter_sources, 'load.c', stock_filters,
  include_directories: top)
