"""The native listener: asyncio gives sockets and TLS, libnghttp2 gives HTTP/2, and this package gives gRPC.

listener     accepts connections, times them out, and drains them
connection   moves bytes between a transport and a session, with backpressure
session      turns bytes into events on calls, through libnghttp2
router       decides what each call gets, and holds its reply until the sync
server       what the connections share: routes, limits, the budget and the turns
calls        pooled calls, and the memory that they count for
request      reads a call's headers and messages
response     writes a call's headers, messages and status
exchange     runs a streaming method as a task
turns        shares the thread between connections, and tells when to shed
"""
