"""Debian's Postfix and Dovecot on loopback, each with a configuration of its own.

Postfix has no transport but its local mailboxes, and looks nothing up. It runs no DMARC check, so
a test writes the `Authentication-Results` that a receiving server would add.
"""

import imaplib
import os
import pwd
import shutil
import smtplib
import socket
import subprocess
import tempfile
import time
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path

from support.servers import free_port

PASSWORD = "mail-s3cret"
SERVER = "mx.shop.test"
MASTER = Path("/usr/lib/postfix/sbin/master")

_MAIN = """
compatibility_level = 3.6
queue_directory = {home}/queue
data_directory = {home}/data
maillog_file = {home}/postfix.log
maillog_file_prefixes = {home}
myhostname = mx.shop.test
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks =
mydestination =
alias_maps =
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
default_transport = error:delivers nowhere else
relay_transport = error:delivers nowhere else
local_transport = error:delivers nowhere else
smtpd_relay_restrictions = reject_unauth_destination
smtpd_client_event_limit_exceptions = static:all
smtpd_error_sleep_time = 0
in_flow_delay = 0
virtual_mailbox_domains = shop.test, home.test
virtual_mailbox_base = {home}/mail
virtual_mailbox_maps = texthash:{home}/mailboxes
virtual_uid_maps = static:{uid}
virtual_gid_maps = static:{gid}
"""
_SERVICES = """
127.0.0.1:{smtp} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
error unix - - n - - error
proxymap unix - - n - - proxymap
virtual unix - n n - - virtual
postlog unix-dgram n - n - 1 postlogd
"""
_DOVECOT = """
base_dir = {home}/run
state_dir = {home}/state
log_path = {home}/dovecot.log
protocols = imap
listen = 127.0.0.1
ssl = no
auth_failure_delay = 0
mail_fsync = never
mail_location = maildir:{home}/mail/%n
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={uid} gid={gid} home={home}/mail/%n
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap}
  }}
  inet_listener imaps {{
    port = 0
  }}
}}
"""


def can_run_mail_servers():
    return MASTER.exists() and Path("/usr/lib/dovecot/imap").exists() and os.geteuid() == 0


class MailServers:
    def __enter__(self):
        self.home = home = Path(tempfile.mkdtemp(prefix="clerkwork-mail-"))
        self.smtp, self.imap = free_port(), free_port()
        owner = pwd.getpwnam("nobody")
        values = {"home": home, "smtp": self.smtp, "imap": self.imap, "password": PASSWORD}
        values |= {"uid": owner.pw_uid, "gid": owner.pw_gid}
        home.chmod(0o755)
        queues = [
            "incoming",
            "active",
            "deferred",
            "defer",
            "bounce",
            "trace",
            "corrupt",
            "hold",
            "private",
            "public",
        ]
        for folder in ["queue/pid", "data", "mail", *(f"queue/{name}" for name in queues)]:
            (home / folder).mkdir(parents=True)
            shutil.chown(home / folder, "nobody" if folder == "mail" else "postfix")
        self._unused = list(range(40))
        boxes = [address for number in self._unused for address in _addresses(number)]
        lines = [f"{each} {each.partition('@')[0]}/\n" for each in [*boxes, "eve@home.test"]]
        (home / "mailboxes").write_text("".join(lines))
        for name, text in [
            ("main.cf", _MAIN),
            ("master.cf", _SERVICES),
            ("dovecot.conf", _DOVECOT),
        ]:
            (home / name).write_text(text.format(**values))
            # Postfix waits for a file that has only just been written.
            os.utime(home / name, (0, 0))
        self._processes = [
            subprocess.Popen([MASTER, "-c", home]),
            subprocess.Popen(["/usr/sbin/dovecot", "-F", "-c", home / "dovecot.conf"]),
        ]
        try:
            for port, process in zip((self.smtp, self.imap), self._processes, strict=True):
                while not _is_open(port):
                    assert process.poll() is None, f"{process.args[0]} did not start"
                    time.sleep(0.05)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            process.wait()
        shutil.rmtree(self.home)

    def new_mailboxes(self):
        """The addresses of a desk, a customer and a manager, which no test has used."""
        return _addresses(self._unused.pop())

    def settings(self, address):
        """Those of an `Email` channel with this address."""
        urls = {"smtp": f"smtp://127.0.0.1:{self.smtp}", "imap": f"imap://127.0.0.1:{self.imap}"}
        return urls | {
            "address": address,
            "password": PASSWORD,
            "authserv_id": SERVER,
            "poll": 0.05,
        }

    def send(self, mail):
        self.send_bytes(mail.as_bytes(), mail["To"])

    def send_bytes(self, raw, to):
        with smtplib.SMTP("127.0.0.1", self.smtp, local_hostname="home.test") as client:
            client.sendmail("someone@home.test", to, raw.replace(b"\n", b"\r\n"))

    def received(self, address):
        """Oldest first."""
        files = (self.home / "mail" / address.partition("@")[0]).glob("new/*")
        files = sorted(files, key=lambda file: file.stat().st_mtime_ns)
        return [message_from_bytes(file.read_bytes(), policy=policy.default) for file in files]

    def count(self, address, search):
        with imaplib.IMAP4("127.0.0.1", self.imap) as client:
            client.login(address, PASSWORD)
            client.select(readonly=True)
            return len(client.search(None, search)[1][0].split())


def _addresses(number):
    return f"desk{number}@shop.test", f"kim{number}@home.test", f"ana{number}@shop.test"


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def letter(sender, to, text, *, subject="", reply_to=None, passes=True, **headers):
    mail = EmailMessage(policy.default.clone(max_line_length=900))
    result = f"dmarc={'pass' if passes else 'fail'} header.from={sender.partition('@')[2]}"
    mail["Authentication-Results"] = f"{SERVER}; {result}"
    mail["From"], mail["To"], mail["Subject"] = sender, to, subject
    mail["Message-ID"], mail["Date"] = make_msgid(domain="home.test"), formatdate()
    if reply_to:
        mail["In-Reply-To"] = reply_to["Message-ID"]
        mail["References"] = f"{reply_to.get('References', '')} {reply_to['Message-ID']}".strip()
        quoted = "".join(f"> {line}\n" for line in reply_to.get_content().splitlines())
        text += f"\n\nOn Mon, 4 Jan 2027 at 10:02, Desk <{to}> wrote:\n{quoted}"
    for name, value in headers.items():
        mail[name.replace("_", "-")] = value
    mail.set_content(text)
    return mail
