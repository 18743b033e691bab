# Ansible succeeds also when no host matched, so Metalbus waits for this.
- name: Confirm the job
  ansible.builtin.set_stats:
    data:
      metalbus_done: "{{ metalbus_token }}"
    aggregate: false
  run_once: true
