# The registries that your npm uses, and its cache
network:
  registries:
    tool: npm
    probe: |
      npm config list | grep ':registry = '
      npm pack --dry-run --silent --ignore-scripts --no-update-notifier --fetch-retries=0 ms
filesystem:
  cache:
    - {path: "${npm_config_cache:-${NPM_CONFIG_CACHE:-~/.npm}}/_cacache", at: ~/.npm/_cacache}
