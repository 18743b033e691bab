- name: Create or change a security group
  hosts: routers
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Record the group
      ansible.builtin.script:
        cmd: >-
          files/router.sh create_group {{ metalbus.security_group.id }} {{ metalbus.security_group | to_json | quote }}
    - ansible.builtin.import_tasks: tasks/confirm.yml
