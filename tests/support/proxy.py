"""nginx, ending TLS in front of servers on loopback and taking them in turn."""

import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from support import require
from support.servers import free_port

# The `location` is the one that the manual gives.
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr error;
events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy;
  fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
  upstream clerkwork {{ {servers} }}
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate {certificate};
    ssl_certificate_key {key};
    location / {{
      proxy_pass http://clerkwork;
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto $scheme;
      proxy_set_header X-Forwarded-For $remote_addr;
    }}
  }}
}}
"""


def self_signed(folder):
    """A certificate for 127.0.0.1, and its key."""
    certificate, key = Path(folder) / "cert.pem", Path(folder) / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    words = [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    openssl = require(shutil.which("openssl"), "openssl")
    subprocess.run(
        [openssl, *words, "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    return certificate, key


@contextmanager
def tls_proxy(ports):
    """Yields its address, and the certificate to trust."""
    nginx = require(shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"), "nginx")
    with tempfile.TemporaryDirectory() as folder:
        (certificate, key), port = self_signed(folder), free_port()
        servers = " ".join(f"server 127.0.0.1:{each};" for each in ports)
        config = Path(folder) / "nginx.conf"
        config.write_text(
            CONFIG.format(servers=servers, port=port, certificate=certificate, key=key)
        )
        with subprocess.Popen([nginx, "-p", folder, "-c", config, "-e", "stderr"]) as process:
            try:
                while process.poll() is None:
                    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.01)
                yield f"https://127.0.0.1:{port}", certificate
            finally:
                process.terminate()
