- name: Create or change an address translation
  hosts: routers
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Translate the external address
      ansible.builtin.script:
        cmd: >-
          files/router.sh create_nat {{ metalbus.nat.id }} {{ metalbus.nat.network.id }}
          {{ metalbus.nat.external_address }} {{ metalbus.nat.target_address | quote }}
    - ansible.builtin.import_tasks: tasks/confirm.yml
