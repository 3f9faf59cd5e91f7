from quotad.rpc.listeners.service import Limits, Service
from quotad.rpc.listeners.standard_methods import StandardMethods

class Server:
    def __init__(self, service: Service, standard: StandardMethods, limits: Limits) -> None: ...
    @property
    def buffered_bytes(self) -> int: ...
