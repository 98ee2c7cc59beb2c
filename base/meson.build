base = static_library('base',
  'arena.c', 'buffer.c', 'channel.c', 'error.c', 'fd.c', 'json.c', 'loop.c', 'path.c', 'process.c',
  'relay.c', 'text.c', 'tree.c',
  include_directories: top)
