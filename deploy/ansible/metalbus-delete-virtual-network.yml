- name: Delete a network
  hosts: routers
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Remove the network's namespace
      ansible.builtin.script:
        cmd: >-
          files/router.sh delete_network {{ metalbus.network.id }}
    - ansible.builtin.import_tasks: tasks/confirm.yml
