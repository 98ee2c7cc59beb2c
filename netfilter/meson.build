netlink = []
foreach name : ['libnl-route-3.0', 'libnftnl', 'libmnl']
  netlink += dependency(name, include_type: 'system')
endforeach
link_requests = custom_target(output: 'requests.c', capture: true,
  command: executable('generate', 'generate.c', include_directories: top, dependencies: netlink))
netfilter = static_library('netfilter', 'address.c', 'link.c', 'proxy.c', 'rules.c', link_requests,
  include_directories: top)
