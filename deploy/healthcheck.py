"""The container's health check: exit with 0 if the server in this container is ready."""

import http.client
import os
import ssl
import sys

host = os.environ.get("CAPSSERVE_HOST", "127.0.0.1")
host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
port = int(os.environ.get("CAPSSERVE_PORT", "3000"))

if os.environ.get("CAPSSERVE_TLS_CERT"):
    # The certificate names the address that callers use, not this one, and nothing secret is sent.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    connection: http.client.HTTPConnection = http.client.HTTPSConnection(host, port, context=context)
else:
    connection = http.client.HTTPConnection(host, port)

try:
    connection.request("GET", "/readyz")
    status = connection.getresponse().status
except OSError as error:
    sys.exit(f"no answer on port {port}: {error}")
if status != 200:
    sys.exit(f"/readyz answered {status}")
