tool_parts = static_library('tools', 'common/console.c', 'common/options.c', 'common/terminal.c',
  include_directories: top)

programs = [
  executable('sbx-run', 'sbx-run.c', include_directories: top, link_with: [tool_parts, layers],
    dependencies: start_libraries, link_args: start_link_args, install: true),
]

