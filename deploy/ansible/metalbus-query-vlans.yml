- name: List the VLANs in use
  hosts: switches:routers
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Read the ports
      ansible.builtin.script:
        cmd: >-
          files/switch.sh list
      register: found
      changed_when: false
    - name: Publish the VLANs
      ansible.builtin.set_stats:
        data:
          vlans: "{{ (ports | map(attribute='vlan') | list + ports | map(attribute='tagged') | flatten) | select | unique | list }}"
        aggregate: false
      vars:
        ports: "{{ ansible_play_hosts_all | map('extract', hostvars, ['found', 'stdout']) | map('from_json') | flatten }}"
      run_once: true
