project('sbx', 'c', version: '0.1.0', license: 'MIT', meson_version: '>=1.0',
        default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized',
                          'b_pie=true', 'libdir=lib', 'pkgconfig.relocatable=true'])

cc = meson.get_compiler('c')
sanitized = get_option('b_sanitize') != 'none'
static = get_option('static') and not sanitized

add_project_arguments(
  '-D_GNU_SOURCE', '-Wconversion', '-Wshadow', '-Wformat=2', '-Wvla', '-Wmissing-prototypes',
  # Tables leave out the fields that are zero, and messages are cut to fit on purpose.
  '-Wno-missing-field-initializers', cc.get_supported_arguments('-Wno-format-truncation'),
  '-fvisibility=hidden', '-fstack-protector-strong', '-fstack-clash-protection',
  '-ffunction-sections', '-fdata-sections',
  get_option('optimization') == '0' or sanitized ? [] : ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2'],
  language: 'c')
add_project_link_arguments('-Wl,-z,relro,-z,now', '-Wl,--gc-sections',
  cc.get_supported_link_arguments('-Wl,-z,pack-relative-relocs'), language: 'c')

configure_file(output: 'version.h',
               configuration: {'SBX_VERSION': '"@0@"'.format(meson.project_version())})

top = include_directories('.', 'include')
threads = dependency('threads')
seccomp = dependency('libseccomp')
shared_libraries = [threads]
start_libraries = [threads]
foreach name, least : {'libseccomp': '2.5', 'libcap': '2', 'yaml-0.1': '0.2', 'jansson': '2.14'}
  shared_libraries += dependency(name, version: '>=' + least)
  start_libraries += dependency(name, static: static)
endforeach
start_libraries += dependency('nettle', static: static)
cc.has_header('xxhash.h', required: true)
start_link_args = static ? ['-static-pie'] : []

# A wheel carries the same tree inside the Python package.
wheel = get_option('wheel')
package_dir = 'lib/python3/dist-packages/sbx_run'
if wheel
  package_dir = import('python').find_installation(pure: false).get_install_dir() / 'sbx_run'
endif
native = wheel ? package_dir / 'native' : ''
helper_dir = native / 'libexec/sbx'

gateway_libraries = [dependency('libevent_core'), dependency('libcares'), cc.find_library('resolv')]
netlink_libraries = []
foreach name : ['libnl-route-3.0', 'libnftnl', 'libmnl']
  netlink_libraries += dependency(name, include_type: 'system')
endforeach
store_libraries = [shared_libraries]
foreach name : ['libarchive', 'libgit2', 'nettle']
  store_libraries += dependency(name, include_type: 'system')
endforeach

# The stock seccomp filters and the netlink requests are the same for every sandbox.
generated = {
  'seccomp': custom_target(output: 'stock.c', capture: true,
    command: executable('generate-filters', 'seccomp/generate.c', 'seccomp/compile.c',
      'seccomp/tables.c', 'base/buffer.c', 'base/error.c', 'base/fd.c', 'base/path.c',
      'base/text.c',
      include_directories: top, dependencies: seccomp)),
  'netfilter': custom_target(output: 'requests.c', capture: true,
    command: executable('generate-requests', 'netfilter/generate.c', include_directories: top,
      dependencies: netlink_libraries)),
}

# The layers, lowest first. Each directory is a static library, unless main.c is all that it has. Its
# row names the directories that it may include besides base, by their last part, and its sources.
layers = {
  'base': ['',
    'arena buffer channel copy_channel copy_read copy_write error fd hash json loop path ' +
    'process redact relay text tree user'],
  'ns': ['', 'ns ranges'],
  'cgroups': ['', 'groups probe scope'],
  'seccomp': ['', 'compile load tables'],
  'rootfs': ['', 'landlock loader mounts overlay renew targets'],
  'netfilter': ['', 'address link proxy rules'],
  'netfilter/gateway': ['netfilter',
    'admit answer connection control dial dns gateway inspect names plain pump tunnel'],
  'git': ['', 'config credentials index layout refs settings url'],
  'store': ['ns cgroups', 'lasting layer record registry registry_entry rundir store'],
  'store/images': ['store ns seccomp', 'images import source unpack'],
  'store/changes': ['store git ns',
    'access apply bases changes conflicts find gitdirs history patch refs start steps'],
  'runtime/protocol': ['store netfilter gateway', 'report result spec'],
  'runtime/policy': ['netfilter seccomp',
    'describe document keys languages load packages paths policy presets trust'],
  'runtime/init': ['protocol ns seccomp rootfs netfilter gateway', 'confine files listeners plan reap spawn'],
  'runtime/mirror': ['git rootfs', 'files merge objects refs sides slot sweep table unit'],
  'runtime/plan': ['git init policy protocol store ns cgroups seccomp rootfs netfilter',
    'account certificates describe environment git gitconfig gitgrant gitnamed gituser grants ' +
    'home image layout limits order overmount patterns plan programs review settings system ' +
    'toolchains view'],
  'runtime/guard': ['mirror plan policy protocol store git rootfs',
    'entrances guard hardlinks kept notes repositories survey tree watched'],
  'runtime/supervisor': ['guard git changes plan init policy protocol store ns cgroups rootfs netfilter gateway seccomp',
    'audit command egress ending errand following guarding init_channel layers nested ' +
    'overmounts paused ports prepare questions refusals registries removals renames sandbox ' +
    'start status storage trace trees widen'],
  'runtime/packages': ['supervisor plan policy protocol store netfilter', 'indexes install'],
  'runtime/code': ['supervisor policy protocol', 'contexts outputs'],
  'runtime/server': ['guard code packages supervisor plan policy protocol store',
    'manage probe requests server tasks watchers'],
  'runtime/gateway': ['ns seccomp rootfs gateway', ''],
  'libsbx': ['policy protocol store',
    'command connection container copy file_changes files fork policy request result sandbox ' +
    'stored streams suggest task watch'],
  'libsbx/toolbox': ['libsbx policy protocol store', 'calls definitions mcp sessions tools'],
  'tools/common': ['', 'console escapes options print terminal verbs'],
  'tools/sbx-ctl': ['common', 'commands host sandboxes watch'],
  'tools/sbx-docker': ['common', 'containers describe flags run'],
  'tools/sbx-mcp': ['common', ''],
  'tools/sbx-store': ['common policy protocol store changes images ns', 'changes images lasting'],
  'tools/sbx-run': ['common libsbx server supervisor policy', ''],
}
built = {}
all = []
rows = []
foreach dir, row : layers
  sources = [generated.get(dir, [])]
  foreach name : row[1].split()
    sources += dir / name + '.c'
  endforeach
  if row[1] != ''
    built += {dir: static_library(dir.underscorify(), sources, include_directories: top)}
    all = [built[dir], all]
  endif
  rows += dir + ' ' + row[0]
endforeach

# A wheel can hold no symlinks, so there the library has its soname and no other.
shared_library('sbx', 'libsbx/locate_library.c',
  kwargs: wheel ? {'name_suffix': 'so.0', 'install_dir': native / 'lib'}
                : {'version': meson.project_version()},
  include_directories: top, link_whole: [built['libsbx'], built['libsbx/toolbox']], link_with: all,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libsbx/libsbx.map',
  link_depends: 'libsbx/libsbx.map', dependencies: shared_libraries, install: true)

drivers = files('runtime/code/context.js', 'runtime/code/context.py', 'runtime/packages/install.py')
install_data(drivers, install_dir: helper_dir, install_mode: 'rw-r--r--')
presets = []
foreach name : ('apt cargo claude codex conda gemini github go gpg-agent maven npm opencode pypi ' +
                'ssh-agent').split()
  presets += files('runtime/policy/presets' / name + '.yaml')
endforeach
install_data(presets, install_dir: helper_dir / 'presets', install_mode: 'rw-r--r--')
installed = {'bin': [], 'libexec/sbx': drivers, 'libexec/sbx/presets': presets}
start = {'dependencies': start_libraries, 'link_args': start_link_args}
foreach program : [
  ['bin', 'sbx-run', 'tools/sbx-run', start],
  ['bin', 'sbx-ctl', 'tools/sbx-ctl', start],
  ['bin', 'sbx-mcp', 'tools/sbx-mcp', start],
  ['bin', 'sbx-docker', 'tools/sbx-docker', start],
  ['libexec/sbx', 'sbx-supervisor', 'runtime/server', start],
  ['libexec/sbx', 'sbx-init', 'runtime/init', start],
  ['libexec/sbx', 'sbx-gateway', 'runtime/gateway',
    {'dependencies': [gateway_libraries, start_libraries]}],
  ['libexec/sbx', 'sbx-store', 'tools/sbx-store', {'dependencies': store_libraries}],
]
  installed += {program[0]: installed[program[0]] + executable(program[1], program[2] / 'main.c',
    include_directories: top, link_with: all, kwargs: program[3],
    install: true, install_dir: native / program[0])}
endforeach
layering = custom_target(output: 'layers.stamp', capture: true, depends: [all, installed['bin']],
  command: [find_program('check-layers'), rows])

# The build tree has the layout of an installed one, so that programs find their helpers in both.
foreach dir, targets : installed
  custom_target(output: dir.underscorify() + '.stamp', input: targets, capture: true,
    command: ['install', '-D', '-t', meson.project_build_root() / dir, '@INPUT@'],
    depends: layering, build_by_default: true)
endforeach

subdir('bindings/python')
if not wheel
  subdir('man')
  install_headers('include/sbx.h')
  import('pkgconfig').generate(name: 'sbx', description: 'Sandboxes for code that nobody has read',
    libraries: ['-L${libdir}', '-lsbx'])
  # In a directory of its own, so that putting sbx on PATH does not put this there.
  install_symlink('docker', pointing_to: '../../../bin/sbx-docker', install_dir: helper_dir / 'docker')
  install_data('tools/completion/sbx.bash', 'tools/completion/sbx.bash', rename: ['sbx-run', 'sbx-ctl'],
    install_dir: get_option('datadir') / 'bash-completion/completions')
  install_data('tools/completion/sbx.zsh', rename: '_sbx',
    install_dir: get_option('datadir') / 'zsh/site-functions')
endif
if get_option('tests')
  subdir('tests/unit')
endif
