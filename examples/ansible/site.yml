- hosts: all
  gather_facts: false
  tasks:
    - name: message of the day
      copy:
        dest: ./motd # beside this playbook, on a local connection
        content: "Welcome\n"
      notify: announce
  handlers:
    - name: announce
      ping:
