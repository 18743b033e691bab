# Defines the job templates in AWX. It needs the collection awx.awx, and
# CONTROLLER_HOST and CONTROLLER_OAUTH_TOKEN in the environment:
#   ansible-playbook awx-templates.yml -e organization=Default -e project=metalbus -e inventory=fabric -e credential=fabric-ssh
# Behind AAP's gateway add -e base_path=/api/controller/v2/, as in Metalbus's basePath.
- name: Define Metalbus's job templates
  hosts: localhost
  gather_facts: false
  environment:
    # The collection adds the version itself.
    CONTROLLER_OPTIONAL_API_URLPATTERN_PREFIX: "{{ base_path | default(lookup('env', 'CONTROLLER_OPTIONAL_API_URLPATTERN_PREFIX')) | regex_replace('v2/?$', '') }}"
  tasks:
    - name: Define a template
      awx.awx.job_template:
        name: "{{ prefix | default('metalbus') }}-{{ item }}"
        organization: "{{ organization }}"
        project: "{{ project }}"
        inventory: "{{ inventory }}"
        credentials: ["{{ credential }}"]
        playbook: "{{ folder | default('deploy/ansible') }}/metalbus-{{ item }}.yml"
        # Without this AWX drops the variables, and without the next it runs one job at a time.
        ask_variables_on_launch: true
        allow_simultaneous: true
      loop:
        - create-virtual-network
        - delete-virtual-network
        - create-subnet
        - delete-subnet
        - create-security-group
        - delete-security-group
        - create-nat
        - delete-nat
        - create-network-attachment
        - delete-network-attachment
        - query-dhcp-lease
        - query-vlans
        - set-switch-port
        - set-switch-link
        - query-switch-ports
