"""What all the connections of a native listener share."""

cimport cython

from quotad.codec.memory cimport same_text, text_of, to_bytes

from functools import partial

from quotad.rpc.listeners.status import unknown_method


@cython.final
cdef class Route:
    def __init__(self, str path, Handler handler, serve, bint needs_token):
        self.path = path.encode()
        self.handler = handler
        self.serve = serve
        self.needs_token = needs_token


@cython.final
cdef class Server:
    def __init__(self, service, standard, limits):
        self.routes = [Route(path, handler, None, True) for path, handler in service.handlers.items()]
        for path, method in standard.by_path.items():
            self.routes.append(Route(path, None, partial(standard.serve, method), method.needs_token))
        self.dispatcher = Dispatcher(service.authenticator, service.fail)
        self.budget = Budget(limits.total_buffer_bytes, limits.connection_buffer_bytes)
        self.turns = Turns(service.after_sync, limits)
        self.after_sync = service.after_sync
        self.message_bytes = limits.message_bytes
        self.header_bytes = limits.header_bytes
        self.streams = limits.streams
        self.handshake_ns = round(limits.handshake_s * 1e9)
        self.stall_ns = round(limits.stall_s * 1e9)
        self.idle_ns = round(limits.idle_s * 1e9)

    @property
    def buffered_bytes(self):
        return self.budget.used + self.turns.queued_bytes

    cdef Route route(self, Text path):
        for route in self.routes:
            if same_text(text_of((<Route>route).path), path):
                return <Route>route
        raise unknown_method(to_bytes(path).decode(errors="replace"))
