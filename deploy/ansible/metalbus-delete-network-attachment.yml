# The variables say where each port belongs, so one playbook serves both ways.
- ansible.builtin.import_playbook: set-host-ports.yml
