- hosts: all
  gather_facts: false
  tasks:
    - name: message of the day
      copy:
        dest: "{{ playbook_dir }}/motd"
        content: "Welcome\n"
      notify: announce
  handlers:
    - name: announce
      ping:
