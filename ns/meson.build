ns = static_library('ns', 'ns.c', 'ranges.c', include_directories: top)
