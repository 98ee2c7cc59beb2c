ns = static_library('ns', 'ns.c', include_directories: top)
