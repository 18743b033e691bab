- name: Delete a subnet
  hosts: routers
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Remove the subnet's gateway and DHCP server
      ansible.builtin.script:
        cmd: >-
          files/router.sh delete_subnet {{ metalbus.subnet.id }} {{ metalbus.subnet.vlan }}
    - ansible.builtin.import_tasks: tasks/confirm.yml
