netlink = []
foreach name : ['libnl-route-3.0', 'libnftnl', 'libmnl']
  netlink += dependency(name, include_type: 'system')
endforeach
link_requests = custom_target(output: 'requests.c', capture: true,
  command: executable('generate', 'generate.c', include_directories: top, dependencies: netlink))
netfilter = static_library('netfilter', 'address.c', 'link.c', 'proxy.c', 'rules.c', link_requests,
  include_directories: top)

gateway_libraries = [dependency('libevent_core'), dependency('libcares'), cc.find_library('resolv')]
gateway = static_library('gateway',
  'gateway/answer.c', 'gateway/connection.c', 'gateway/control.c', 'gateway/dial.c',
  'gateway/dns.c', 'gateway/inspect.c', 'gateway/names.c', 'gateway/pump.c', 'gateway/tunnel.c',
  include_directories: top)
