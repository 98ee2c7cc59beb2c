# The mirrors that apt uses, those of the image if there is one, and its cache of packages
network:
  registries:
    tool: apt
    probe: apt-get indextargets --no-release-info --format '$(URI)' | grep '://'
filesystem:
  cache: [/var/cache/apt/archives, /var/lib/apt/lists]
