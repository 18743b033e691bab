- name: Delete an address translation
  hosts: routers
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Stop translating the external address
      ansible.builtin.script:
        cmd: >-
          files/router.sh delete_nat {{ metalbus.nat.id }}
    - ansible.builtin.import_tasks: tasks/confirm.yml
