install_data(
  'sbx_run/__init__.py', 'sbx_run/_native.py', 'sbx_run/_programs.py', 'sbx_run/_twins.py',
  'sbx_run/agent.py', 'sbx_run/agent_kernel.py', 'sbx_run/commands.py', 'sbx_run/errors.py',
  'sbx_run/files.py', 'sbx_run/network.py', 'sbx_run/policy.py', 'sbx_run/py.typed',
  'sbx_run/results.py', 'sbx_run/sandbox.py',
  install_dir: package_dir)
