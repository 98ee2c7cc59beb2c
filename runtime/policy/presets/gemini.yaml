# Gemini CLI, with a home of its own
home: gemini
nesting: mounts
network:
  allow:
    - generativelanguage.googleapis.com
    - cloudcode-pa.googleapis.com
    - oauth2.googleapis.com
    - www.googleapis.com
env: [GEMINI_API_KEY, GEMINI_MODEL, GOOGLE_CLOUD_PROJECT, GOOGLE_GEMINI_BASE_URL, NO_BROWSER=true]
filesystem:
  hide_untracked: ["**/.env", "**/.env.*"]
