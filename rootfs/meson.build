rootfs = static_library('rootfs', 'landlock.c', 'loader.c', 'mounts.c', 'overlay.c', include_directories: top)
