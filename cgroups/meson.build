cgroups = static_library('cgroups', 'groups.c', 'probe.c', include_directories: top)
