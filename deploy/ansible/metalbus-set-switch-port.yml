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
          files/switch.sh set_link {{ lookup('template', 'switch-link.j2') | trim }}
      environment:
        ISOLATION_VLAN: "{{ link.vlan if link.isolated else isolation_vlan | default('') }}"
      vars:
        link: "{{ metalbus.port }}"
    - ansible.builtin.import_tasks: tasks/confirm.yml
