scdoc = find_program('scdoc', native: true, required: false)

foreach page : scdoc.found() ? ['libsbx.3', 'sbx-ctl.1', 'sbx-docker.1', 'sbx-mcp.1', 'sbx-run.1'] : []
  custom_target(input: page + '.scd', output: page, command: scdoc, feed: true, capture: true,
    install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[1])
endforeach
