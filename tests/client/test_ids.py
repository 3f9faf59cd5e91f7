import subprocess
import sys

FORKING = """
import os
from quotad.client.ids import new_id

new_id()
if os.fork():
    os.wait()
print(*(new_id() for _ in range(200)), flush=True)
"""


def test_a_forked_worker_repeats_none_of_its_parents_ids():
    ids = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, check=True).stdout.split()
    assert (len(set(ids)), {len(id) for id in ids}) == (400, {32})
