"""HTTP/1.1 for the HTTP port: asyncio gives sockets and TLS, and httptools the parser.

server       accepts connections, times them out, and drains them
connection   reads one connection's requests, and answers them in order
messages     requests, responses, and what answers them
ration       keeps all of it to a share of the thread, which is billing's too
"""
