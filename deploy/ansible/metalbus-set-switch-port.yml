- name: Set a switch's port
  hosts: "{{ metalbus.switch }}"
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Set the port
      ansible.builtin.script:
        cmd: >-
          files/switch.sh set_port {{ metalbus.port.name | quote }} {{ metalbus.port.vlan }}
          {{ metalbus.port.host_id | quote }} {{ metalbus.port.subnet_id | quote }}
    - ansible.builtin.import_tasks: tasks/confirm.yml
