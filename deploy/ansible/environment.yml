# What the scripts in files/ read.
script_environment:
  BRIDGE: "{{ ovs_bridge }}"
  OVSDB: "{{ ovs_db | default('') }}"
  OPENFLOW: "{{ ovs_openflow | default('') }}"
  UPLINKS: "{{ uplinks | default([]) | join(' ') }}"
  ISOLATION_VLAN: "{{ isolation_vlan | default('') }}"
  STATE: "{{ state_dir | default('/var/lib/metalbus-router') }}"
