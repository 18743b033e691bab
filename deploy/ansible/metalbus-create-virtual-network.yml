- name: Create a network
  hosts: routers
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Make the network's namespace
      ansible.builtin.script:
        cmd: >-
          files/router.sh create_network {{ metalbus.network.id }}
          {{ (['169.254.0.0/16'] + blocked | default([])) | join(', ') | quote }} {{ allowed | default([]) | join(', ') | quote }}
    - ansible.builtin.import_tasks: tasks/confirm.yml
