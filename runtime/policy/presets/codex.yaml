# Codex, with a home of its own
home: codex
nesting: mounts
network:
  allow: [api.openai.com, auth.openai.com, chatgpt.com]
env: [OPENAI_API_KEY, OPENAI_BASE_URL, CODEX_API_KEY]
filesystem:
  hide_untracked: ["**/.env", "**/.env.*"]
