runtime = static_library('runtime',
  'command.c', 'places.c', 'report.c', 'result.c',
  'client/streams.c',
  'init/confine.c', 'init/init.c', 'init/reap.c', 'init/spawn.c',
  'plan/account.c', 'plan/git.c', 'plan/gitconfig.c', 'plan/layout.c', 'plan/plan.c',
  'plan/toolchains.c', 'plan/trust.c', 'plan/view.c',
  'policy/document.c', 'policy/keys.c', 'policy/load.c', 'policy/policy.c',
  'supervisor/covers.c', 'supervisor/egress.c', 'supervisor/ports.c', 'supervisor/sandbox.c',
  'supervisor/task.c',
  include_directories: top)
layers = [runtime, ns, cgroups, filter, rootfs, netfilter, base]

helpers = [
  executable('sbx-gateway', 'gateway.c', include_directories: top, link_with: [gateway, layers],
    dependencies: [gateway_libraries, start_libraries],
    install: true, install_dir: 'libexec/sbx'),
]
