# Claude Code, with a home of its own
home: claude
nesting: mounts
network:
  allow: [api.anthropic.com, platform.claude.com, claude.ai]
env:
  - ANTHROPIC_API_KEY
  - ANTHROPIC_AUTH_TOKEN
  - ANTHROPIC_BASE_URL
  - ANTHROPIC_MODEL
  - CLAUDE_CODE_OAUTH_TOKEN
  - DISABLE_AUTOUPDATER=1
  - DISABLE_ERROR_REPORTING=1
  - DISABLE_TELEMETRY=1
filesystem:
  hide_untracked: ["**/.env", "**/.env.*"]
