"""The load generator behind `quotad bench`.

`workload` prepares requests and their exact charges, `driver` decides what to send and when, `grpc_client` puts it on
the wire, and `run` ties them to a daemon and checks its balances afterwards.
"""


class BenchError(Exception):
    """The run could not start or finish. The message is for the user."""
