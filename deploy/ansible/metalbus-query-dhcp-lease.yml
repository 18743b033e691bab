- name: List the DHCP leases
  hosts: routers
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Read the leases
      ansible.builtin.script:
        cmd: >-
          files/router.sh leases
      register: found
      changed_when: false
    - name: Publish the leases
      ansible.builtin.set_stats:
        data:
          leases: "{{ found.stdout | from_json }}"
        aggregate: false
