tool_parts = static_library('tools',
  'common/console.c', 'common/copy.c', 'common/options.c', 'common/remote.c', 'common/terminal.c',
  'common/verbs.c',
  include_directories: top)

programs = []
foreach name, sources : {
  'sbx-run': ['sbx-run.c'],
  'sbx-ctl': ['sbx-ctl/code.c', 'sbx-ctl/commands.c', 'sbx-ctl/doctor.c', 'sbx-ctl/explain.c',
              'sbx-ctl/main.c', 'sbx-ctl/sandboxes.c', 'sbx-ctl/suggest.c'],
  'sbx-mcp': ['sbx-mcp.c'],
  'sbx-docker': ['sbx-docker/containers.c', 'sbx-docker/describe.c', 'sbx-docker/flags.c',
                 'sbx-docker/main.c', 'sbx-docker/run.c'],
}
  programs += executable(name, sources, client_in_program, include_directories: top,
    link_with: [tool_parts, client, layers], dependencies: start_libraries,
    link_args: start_link_args, install: true, install_dir: program_folder)
endforeach

# In a folder of its own, so that putting sbx on PATH does not put this there.
if not wheel
  install_symlink('docker', pointing_to: '../../../bin/sbx-docker',
    install_dir: helper_folder / 'docker')
  foreach name : ['sbx-run', 'sbx-ctl']
    install_data('completion/sbx.bash', rename: name,
      install_dir: get_option('datadir') / 'bash-completion/completions')
  endforeach
  install_data('completion/sbx.zsh', rename: '_sbx',
    install_dir: get_option('datadir') / 'zsh/site-functions')
endif

store_libraries = []
foreach name : ['libarchive', 'libgit2', 'nettle']
  store_libraries += dependency(name, include_type: 'system')
endforeach
helpers += executable('sbx-store', client_in_program,
  'sbx-store/apply.c', 'sbx-store/changes.c', 'sbx-store/conflicts.c', 'sbx-store/images.c',
  'sbx-store/import.c',
  'sbx-store/main.c', 'sbx-store/patch.c', 'sbx-store/review.c', 'sbx-store/source.c',
  'sbx-store/unpack.c',
  include_directories: top, link_with: [tool_parts, client, layers],
  dependencies: [store_libraries, shared_libraries], install: true, install_dir: helper_folder)
