rootfs = static_library('rootfs', 'landlock.c', 'loader.c', 'mounts.c', include_directories: top)
