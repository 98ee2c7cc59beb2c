# The channels that your conda, mamba or micromamba uses, and its package cache
network:
  registries:
    tool: conda
    probe: |
      for program in conda mamba micromamba; do "$program" info; done | grep '://.*/noarch'
filesystem:
  cache: {path: "${CONDA_PKGS_DIRS:-${MAMBA_ROOT_PREFIX:-~/.conda}/pkgs}", at: ~/.conda/pkgs}
env: [CONDA_PKGS_DIRS=~/.conda/pkgs]
