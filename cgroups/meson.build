cgroups = static_library('cgroups', 'groups.c', 'probe.c', 'scope.c', include_directories: top)
