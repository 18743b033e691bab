- name: List a switch's ports
  hosts: "{{ metalbus.switch }}"
  gather_facts: false
  any_errors_fatal: true
  vars_files: [environment.yml]
  environment: "{{ script_environment }}"
  tasks:
    - name: Read the ports
      ansible.builtin.script:
        cmd: >-
          files/switch.sh list
      register: found
      changed_when: false
    - name: Publish the ports
      ansible.builtin.set_stats:
        data:
          ports: "{{ found.stdout | from_json }}"
        aggregate: false
