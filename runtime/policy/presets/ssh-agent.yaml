# Your ssh agent, for logins and signed commits, and the hosts that you know
filesystem:
  write: {path: "${SSH_AUTH_SOCK}", at: /run/ssh-agent}
  read: {path: ~/.ssh/known_hosts, optional: true}
env: [SSH_AUTH_SOCK=/run/ssh-agent]
