"""The HTTP port of a real daemon, with the standard library's client."""

import http.client
import json
from typing import NamedTuple
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from quotad.store.directory import DataDirectory
from quotad.v1 import admin_pb2
from tests.support.access import RPCS, unique

HTTP = ("--http", "127.0.0.1:0")


class Fetched(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self):
        assert self.status == 200, self.text
        return json.loads(self.text)


def url_of(daemon):
    return DataDirectory(daemon.data).http_url()


def fetch(daemon, path, token=None, method="GET", headers=(), context=None, body=None):
    where = urlsplit(url_of(daemon)).netloc
    connection = http.client.HTTPSConnection(where, context=context) if context else http.client.HTTPConnection(where)
    try:
        connection.request(
            method, path, body, headers=dict(headers) | ({"Authorization": f"Bearer {token}"} if token else {})
        )
        response = connection.getresponse()
        return Fetched(response.status, response.headers, response.read().decode())
    finally:
        connection.close()


def new_token(daemon, role="viewer", account="", name=None):
    token = {"name": name or unique("web"), "role": f"ROLE_{role.upper()}", "account": account}
    return daemon.admin.CreateToken(admin_pb2.CreateTokenRequest(token=token)).secret


def scrape(daemon, token):
    """Each sample's value by its name, followed by its label's value if it has one."""
    fetched = fetch(daemon, "/metrics", token)
    assert fetched.status == 200, fetched.text
    samples = [sample for family in text_string_to_metric_families(fetched.text) for sample in family.samples]
    return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}


def post(daemon, method, token, **fields):
    """The status, the headers and the JSON of a call."""
    path = f"/{RPCS[method].containing_service.full_name}/{method}"
    fetched = fetch(daemon, path, token, "POST", {"Content-Type": "application/json"}, body=json.dumps(fields))
    return fetched.status, fetched.headers, json.loads(fetched.text)
