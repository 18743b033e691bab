# Every port leaves its old network before any joins a new one, and filters are in force first.
- name: Take the host off its old networks
  hosts: switches
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Find the host's ports on each switch
      ansible.builtin.set_fact:
        cabled: >-
          {{ (ports | selectattr('switch_name', 'match', '(?i)' ~ inventory_hostname | regex_escape ~ '$') | list)
             | union(ports | selectattr('switch_id', 'match', '(?i)' ~ switch_id | default('-') | regex_escape ~ '$') | list) }}
      vars:
        ports: "{{ metalbus.host.ports | selectattr('switch_port') | list }}"
    - name: Check that each port is on exactly one switch, and that there is a router
      ansible.builtin.assert:
        that:
          - found | sort == needed | sort
          - groups.routers | length == 1
        quiet: true
      vars:
        found: "{{ ansible_play_hosts_all | map('extract', hostvars, 'cabled') | flatten | map(attribute='name') | list }}"
        needed: >-
          {{ metalbus.host.ports | selectattr('switch_port') | list
             | union(metalbus.host.ports | rejectattr('place', 'eq', 'isolated') | list) | map(attribute='name') | list }}
      run_once: true
    - name: Isolate the ports that move
      ansible.builtin.script:
        cmd: >-
          files/switch.sh leave {{ lookup('template', 'switch-ports.j2') | trim }}

- name: Prepare the router
  hosts: routers
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Set the host's filters and DHCP reservations
      ansible.builtin.script:
        cmd: >-
          files/router.sh set_host {{ lookup('template', 'router-host.j2') | trim }}

- name: Put the host on its new networks
  hosts: switches
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    # Protected ports keep only the hosts of one switch apart.
    - name: Check that each switch has its own provisioning_vlan, or accept_shared_provisioning_network is set
      ansible.builtin.assert:
        that: vlans | unique | length == vlans | length or accept_shared_provisioning_network | default(false) | bool
        quiet: true
      vars:
        vlans: "{{ groups.switches | map('extract', hostvars, 'provisioning_vlan') | map('int') | list }}"
      when: cabled | selectattr('place', 'eq', 'provisioning') | list | length > 0
    - name: Move the ports
      ansible.builtin.script:
        cmd: >-
          files/switch.sh join {{ lookup('template', 'switch-ports.j2') | trim }}
      when: cabled | length > 0
    - ansible.builtin.import_tasks: tasks/confirm.yml
