# Your gpg agent, for signatures, and your public keys
filesystem:
  # The restricted socket, through which no secret key can be exported or deleted.
  write:
    - {path: "${XDG_RUNTIME_DIR}/gnupg/S.gpg-agent.extra", at: ~/.gnupg/S.gpg-agent, optional: true}
    - {path: "${GNUPGHOME:-~/.gnupg}/S.gpg-agent.extra", at: ~/.gnupg/S.gpg-agent, optional: true}
  read:
    - {path: "${GNUPGHOME:-~/.gnupg}/pubring.kbx", at: ~/.gnupg/pubring.kbx, optional: true}
    - {path: "${GNUPGHOME:-~/.gnupg}/pubring.gpg", at: ~/.gnupg/pubring.gpg, optional: true}
    - {path: "${GNUPGHOME:-~/.gnupg}/public-keys.d/pubring.db", at: ~/.gnupg/public-keys.d/pubring.db, optional: true}
    - {path: "${GNUPGHOME:-~/.gnupg}/common.conf", at: ~/.gnupg/common.conf, optional: true}
    - {path: "${GNUPGHOME:-~/.gnupg}/trustdb.gpg", at: ~/.gnupg/trustdb.gpg, optional: true}
