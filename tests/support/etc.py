"""A small /etc of a Debian host, written for the tests."""

from tests.support.files import write

TEXTS = {
    "aliases": "postmaster: root\nroot: alice\n",
    "app/app.conf": "[app]\nworkers = 4\nlog_level = info\n\n[database]\nhost = db.internal\n",
    "app/limits.json": '{\n  "upload_mb": 20,\n  "strict": true,\n  "origins": ["app.internal"]\n}\n',
    "app/logging.properties": "handlers=console\nconsole.level=INFO\n",
    "app/queue.toml": '[queue]\nname = "jobs"\nretries = 3\n',
    "apt/apt.conf.d/20auto-upgrades": 'APT::Periodic::Update-Package-Lists "1";\n',
    "chrony/chrony.conf": "pool time.internal iburst\nmakestep 1 3\nrtcsync\n",
    "cron.d/backup": "MAILTO=root\n30 2 * * * root /usr/local/bin/backup --quiet\n",
    "crontab": "SHELL=/bin/sh\n17 * * * * root run-parts /etc/cron.hourly\n",
    "default/locale": '# Read at login.\nLANG="C.UTF-8"\n',
    "environment": 'PATH="/usr/local/bin:/usr/bin:/bin"\n',
    "fonts/local.conf": '<?xml version="1.0"?>\n<fontconfig>\n  <dir prefix="xdg">fonts</dir>\n</fontconfig>\n',
    "fstab": "UUID=0f1e / ext4 errors=remount-ro 0 1\ntmpfs /tmp tmpfs nosuid,nodev 0 0\n",
    "group": "root:x:0:\nsudo:x:27:alice\nalice:x:1000:\n",
    "hostname": "web1\n",
    "hosts": "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost\n",
    "login.defs": "# Ages are in days.\nPASS_MAX_DAYS\t99999\nUMASK\t\t022\nENCRYPT_METHOD YESCRYPT\n",
    "motd": "This host is managed. Changes by hand are reported.\n",
    "mysql/my.cnf": "[mysqld]\nbind-address = 127.0.0.1\nskip-name-resolve\n",
    "netplan/10-lan.yaml": "network:\n  version: 2\n  ethernets:\n    eth0:\n      dhcp4: true\n",
    "nginx/sites-available/default": "server {\n    listen 80;\n    location / {\n        proxy_pass http://127.0.0.1:8000;\n    }\n}\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "pam.d/sshd": "@include common-auth\naccount required pam_nologin.so\n",
    "passwd": "root:x:0:0:root:/root:/bin/bash\nalice:x:1000:1000:Alice:/home/alice:/bin/bash\n",
    "profile.d/editor.sh": "#!/bin/sh\nexport EDITOR=vi\n",
    "ssh/sshd_config": "Include /etc/ssh/sshd_config.d/*.conf\n\nPermitRootLogin no\n#PasswordAuthentication yes\nUsePAM yes\n",
    "sysctl.d/60-network.conf": "net.ipv4.ip_forward = 0\nnet.ipv4.tcp_syncookies = 1\n",
    "systemd/system/app.service": "[Unit]\nDescription=The app\n\n[Service]\nExecStart=/usr/local/bin/app\nUser=app\n",
}
CLOSED = {
    "shadow": "root:*:19000:0:99999:7:::\nalice:$y$j9T$CANARYsalt$CANARYhash:19000:0:99999:7:::\n",
    "sudoers": "Defaults env_reset\n%sudo ALL=(ALL:ALL) ALL\n",
}
LINKS = {"localtime": "/usr/share/zoneinfo/Etc/UTC", "nginx/sites-enabled/default": "../sites-available/default"}


def build_etc(root):
    write(TEXTS | CLOSED | {"ld.so.cache": b"\0\1binary"}, root)
    for name in CLOSED:
        (root / name).chmod(0o640)
    for name, target in LINKS.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).symlink_to(target)
    return root
