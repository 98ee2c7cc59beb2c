rootfs = static_library('rootfs', 'landlock.c', 'mounts.c', include_directories: top)
