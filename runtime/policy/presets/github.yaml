# GitHub over HTTPS and ssh, without your credentials
network:
  allow:
    - github.com
    - github.com:22
    - ssh.github.com:443
    - api.github.com
    - codeload.github.com
    - "*.githubusercontent.com"
