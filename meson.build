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

top = include_directories('.', 'base') # sbx.h has sbx-error.h beside it once installed
threads = dependency('threads')
seccomp = dependency('libseccomp')
shared_libraries = [threads]
start_libraries = [threads]
foreach name, least : {'libseccomp': '2.5', 'libcap': '2', 'yaml-0.1': '0.2', 'jansson': '2.14'}
  shared_libraries += dependency(name, version: '>=' + least)
  start_libraries += dependency(name, static: static)
endforeach
start_link_args = static ? ['-static-pie'] : []

# A wheel carries the same tree inside the Python package.
wheel = get_option('wheel')
package_folder = 'lib/python3/dist-packages/sbx_run'
if wheel
  package_folder = import('python').find_installation(pure: false).get_install_dir() / 'sbx_run'
endif
native = wheel ? package_folder / 'native' : ''
program_folder = native / 'bin'
helper_folder = native / 'libexec/sbx'

# Each layer may use base, and the runtime may use them all.
subdir('base')
subdir('ns')
subdir('cgroups')
subdir('seccomp')
subdir('rootfs')
subdir('netfilter')
subdir('runtime')
subdir('tools')
subdir('bindings/python')
if not wheel
  subdir('man')
endif

# The build tree has the layout of an installed one, so that programs find their helpers in both.
foreach folder, targets : {'bin': programs, 'libexec/sbx': helpers}
  custom_target(output: folder.underscorify() + '.stamp', input: targets, capture: true,
    command: ['install', '-D', '-t', meson.project_build_root() / folder, '@INPUT@'],
    build_by_default: true)
endforeach

if get_option('tests')
  subdir('tests/unit')
endif
