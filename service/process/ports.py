"""Take the ports before any model loads, so that one in use is reported at once."""

import errno
import os
import socket

from capsserve.errors import CapsserveError

from ..settings import Settings

BACKLOG = 4096

_REMEDIES = {
    errno.EADDRINUSE: "is already in use: stop what listens there, or choose another with {flag}",
    errno.EACCES: "needs privileges: choose one above 1023 with {flag}",
    errno.EADDRNOTAVAIL: "cannot be opened, as this machine has no such address: change --host",
}


def listen_for_http(settings: Settings) -> socket.socket:
    """The socket that all workers accept from. Connections wait in it while a worker starts or is replaced."""
    listener = _bind(settings, settings.port, "--port")
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Connections inherit this. It drops a client that stops reading.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(1000 * settings.read_timeout))
    listener.listen(BACKLOG)
    return listener


def reserve_grpc_port(settings: Settings) -> socket.socket:
    """Workers open this port for sharing, so without this check they would share it with another server too."""
    reservation = _bind(settings, settings.grpc_port, "--grpc-port")
    if hasattr(socket, "SO_REUSEPORT"):
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return reservation


def _bind(settings: Settings, port: int, flag: str) -> socket.socket:
    bound = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
    if os.name == "posix":  # A restart need not wait for old connections to time out.
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind((settings.host, port))
    except OSError as error:
        bound.close()
        remedy = _REMEDIES.get(error.errno or 0, f"cannot be opened: {error.strerror}").format(flag=flag)
        raise CapsserveError(f"port {port} on {settings.host} {remedy}") from None
    return bound
