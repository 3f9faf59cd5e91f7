from quotad.rpc.listeners.service import Service, WireLimits
from quotad.rpc.listeners.standard_methods import StandardMethods

class Server:
    def __init__(self, service: Service, standard: StandardMethods, limits: WireLimits) -> None: ...
    @property
    def buffered_bytes(self) -> int: ...
