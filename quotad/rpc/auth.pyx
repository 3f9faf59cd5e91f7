"""Finds the token behind an authorization header. Every call is checked, so a revocation takes effect at once."""

cimport cython

from quotad.codec.memory cimport Text, to_bytes

from quotad.admin import tokens
from quotad.refusals import Refused

cdef enum:
    MAX_REMEMBERED_HEADERS = 4096


@cython.final
cdef class Bearer(Caller):
    def __init__(self, token, Account scope):
        self.token = token
        self.role_bit = 1 << token.role
        self.role_name = tokens.role_name(token.role).encode()
        self.scope = scope


@cython.final
cdef class TokenAuthenticator(Authenticator):
    def __init__(self, State state not None):
        self.state = state
        self.settings_changes = -1

    cdef Caller authenticate(self, Text authorization):
        return self.bearer_of(to_bytes(authorization))

    cpdef Bearer bearer_of(self, bytes header):
        """None unless the header holds a live token."""
        if self.settings_changes != self.state.settings_changes or len(self.by_header) == MAX_REMEMBERED_HEADERS:
            self.settings_changes = self.state.settings_changes
            self.by_header = {}
        cdef Bearer bearer = self.by_header.get(header)
        if bearer is None:
            scheme, _, secret = header.partition(b" ")
            if scheme.lower() == b"bearer" and (token := tokens.live_token(self.state, secret.strip())):
                bearer = self.by_header[header] = Bearer(token, self.state.account(token.account))
        return bearer


@cython.final
cdef class Door(Authenticator):
    """Refuses every call while this authority is not active, whatever its token: a standby may not know it yet."""

    cdef TokenAuthenticator tokens
    cdef public str shut_because  # Empty while it is open.

    def __init__(self, State state not None, str shut_because=""):
        self.tokens = TokenAuthenticator(state)
        self.shut_because = shut_because

    cpdef check_open(self):
        if self.shut_because:
            raise Refused("NOT_ACTIVE", self.shut_because)

    cdef Caller authenticate(self, Text authorization):
        self.check_open()
        return self.tokens.authenticate(authorization)
