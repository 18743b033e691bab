- name: Delete a security group
  hosts: routers
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Remove the group's record
      ansible.builtin.script:
        cmd: >-
          files/router.sh delete_group {{ metalbus.security_group.id }}
    - ansible.builtin.import_tasks: tasks/confirm.yml
