# The module proxies and the checksum database that your go uses, and its caches
network:
  registries:
    tool: go
    probe: |
      go env GOPROXY
      GOPROXY=$(go env GOPROXY | sed 's/[,|]direct//') go mod download github.com/google/uuid@v1.6.0
filesystem:
  cache:
    - {path: "${GOMODCACHE:-${GOPATH:-~/go}/pkg/mod}", at: ~/go/pkg/mod}
    - {path: "${GOPATH:-~/go}/pkg/sumdb", at: ~/go/pkg/sumdb}
    - {path: "${GOCACHE:-${XDG_CACHE_HOME:-~/.cache}/go-build}", at: ~/.cache/go-build}
