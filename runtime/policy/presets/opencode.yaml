# opencode and its usual providers, with a home of its own
home: opencode
network:
  allow:
    - opencode.ai
    - models.dev
    - api.anthropic.com
    - api.openai.com
    - generativelanguage.googleapis.com
    - openrouter.ai
env:
  - ANTHROPIC_API_KEY
  - GOOGLE_GENERATIVE_AI_API_KEY
  - OPENAI_API_KEY
  - OPENCODE_API_KEY
  - OPENROUTER_API_KEY
  - OPENCODE_DISABLE_AUTOUPDATE=true
filesystem:
  hide_untracked: ["**/.env", "**/.env.*"]
