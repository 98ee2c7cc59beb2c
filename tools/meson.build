tool_parts = static_library('tools', 'common/console.c', 'common/options.c', 'common/remote.c',
  'common/terminal.c', 'common/verbs.c',
  include_directories: top)

programs = [
  executable('sbx-run', 'sbx-run.c', include_directories: top, link_with: [tool_parts, layers],
    dependencies: start_libraries, link_args: start_link_args, install: true),
  executable('sbx-ctl', client_in_program,
    'sbx-ctl/code.c', 'sbx-ctl/commands.c', 'sbx-ctl/copy.c', 'sbx-ctl/explain.c', 'sbx-ctl/main.c',
    'sbx-ctl/sandboxes.c', 'sbx-ctl/suggest.c',
    include_directories: top, link_with: [tool_parts, client, layers],
    dependencies: start_libraries, link_args: start_link_args, install: true),
]


store_libraries = []
foreach name : ['libarchive', 'libgit2', 'nettle']
  store_libraries += dependency(name, include_type: 'system')
endforeach
helpers += executable('sbx-store', client_in_program,
  'sbx-store/apply.c', 'sbx-store/changes.c', 'sbx-store/images.c', 'sbx-store/import.c',
  'sbx-store/main.c', 'sbx-store/patch.c', 'sbx-store/review.c', 'sbx-store/source.c',
  'sbx-store/unpack.c',
  include_directories: top, link_with: [tool_parts, client, layers],
  dependencies: [store_libraries, start_libraries], install: true, install_dir: 'libexec/sbx')
