runtime = static_library('runtime',
  'command.c', 'places.c', 'report.c', 'result.c', 'state.c', 'store/store.c',
  'client/streams.c',
  'init/confine.c', 'init/files.c', 'init/init.c', 'init/reap.c', 'init/spawn.c',
  'plan/account.c', 'plan/git.c', 'plan/gitconfig.c', 'plan/grants.c', 'plan/image.c',
  'plan/layout.c', 'plan/plan.c', 'plan/programs.c', 'plan/toolchains.c', 'plan/trust.c', 'plan/view.c',
  'policy/describe.c', 'policy/document.c', 'policy/keys.c', 'policy/languages.c',
  'policy/load.c', 'policy/packages.c', 'policy/policy.c',
  'server/clients.c', 'server/contexts.c', 'server/indexes.c', 'server/install.c',
  'server/jobs.c', 'server/manage.c', 'server/outputs.c', 'server/probe.c',
  'supervisor/audit.c', 'supervisor/covers.c', 'supervisor/egress.c', 'supervisor/folder.c',
  'supervisor/ports.c', 'supervisor/sandbox.c',
  'supervisor/talk.c', 'supervisor/task.c',
  include_directories: top)
layers = [runtime, ns, cgroups, filter, rootfs, netfilter, base]

client = static_library('client',
  'client/command.c', 'client/connection.c', 'client/file_changes.c', 'client/files.c',
  'client/policy.c', 'client/request.c', 'client/result.c', 'client/sandbox.c', 'client/stored.c',
  'client/task.c',
  'toolbox/calls.c', 'toolbox/definitions.c', 'toolbox/sessions.c', 'toolbox/tools.c',
  include_directories: top)
client_in_program = files('client/locate_program.c')

# A wheel can hold no links, so there the library has its soname and no other.
libsbx = shared_library('sbx', 'client/locate_library.c',
  kwargs: wheel ? {'name_suffix': 'so.0', 'install_dir': native / 'lib'}
                : {'version': meson.project_version()},
  include_directories: top, link_whole: client, link_with: layers, dependencies: shared_libraries,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libsbx.map',
  link_depends: 'libsbx.map', install: true)
if not wheel
  install_headers('include/sbx.h', '../base/sbx-error.h')
  import('pkgconfig').generate(name: 'sbx', description: 'Sandboxes for code that nobody has read',
    libraries: ['-L${libdir}', '-lsbx'])
endif

drivers = files('drivers/context.js', 'drivers/context.py', 'drivers/install.py')
install_data(drivers, install_dir: helper_folder, install_mode: 'rw-r--r--')

helpers = [
  drivers,
  executable('sbx-supervisor', 'server/main.c', include_directories: top, link_with: layers,
    dependencies: start_libraries, link_args: start_link_args,
    install: true, install_dir: helper_folder),
  executable('sbx-gateway', 'gateway.c', include_directories: top, link_with: [gateway, layers],
    dependencies: [gateway_libraries, start_libraries],
    install: true, install_dir: helper_folder),
]
