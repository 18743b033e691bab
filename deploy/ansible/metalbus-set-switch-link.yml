- name: Set a switch's port or bond, with tagged VLANs
  hosts: "{{ metalbus.switch }}"
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Set the link
      ansible.builtin.script:
        cmd: >-
          files/switch.sh set_link {{ lookup('template', 'switch-link.j2') | trim }}
      environment:
        ISOLATION_VLAN: "{{ metalbus.isolation_vlan }}"
      vars:
        link: "{{ metalbus.link }}"
    - ansible.builtin.import_tasks: tasks/confirm.yml
