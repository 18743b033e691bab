- name: Create a subnet
  hosts: routers
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Give the subnet its gateway and DHCP server
      ansible.builtin.script:
        cmd: >-
          files/router.sh create_subnet {{ metalbus.subnet.id }} {{ metalbus.subnet.network.id }} {{ metalbus.subnet.vlan }}
          {{ metalbus.subnet.gateway }}/{{ metalbus.subnet.cidr.split('/')[1] }}
          {{ metalbus.subnet.dhcp | lower }} {{ metalbus.subnet.dns | join(',') | quote }}
    - ansible.builtin.import_tasks: tasks/confirm.yml
