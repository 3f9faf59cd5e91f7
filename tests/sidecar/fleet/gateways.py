"""Gateways that reserve, extend and settle, each retrying as the API tells it to. They keep what they were told."""

from dataclasses import dataclass
from functools import partial

from quotad.v1.quota_pb2 import BatchRequest, BatchResponse

PATIENCE_MS = 5000
UNAVAILABLE = 14


@dataclass
class Job:
    name: str
    account: str
    token: str
    tokens: int
    first_tokens: int
    started_ms: int
    reserved_ms: int | None = None
    reservation_id: str = ""
    first_held: int = 0
    held: int = 0
    """What the caller may rely on. 0 once it has begun to settle."""
    used_tokens: int | None = None
    charged: int | None = None
    receipt_id: str = ""
    outcome: str = ""
    """Empty until the job is over: then "committed", "released", or the reason of a refusal."""


class Gateways:
    def __init__(self, world, nodes, authority, on_admitted):
        self._world, self._random, self._nodes, self._authority = world, world.random, nodes, authority
        self._on_admitted = on_admitted
        self.jobs = []
        self.lost_replies = self.overruns = 0

    def start(self, account, token, tokens, place=None, settles=True):
        job = Job(f"j{len(self.jobs)}", account, token, tokens, tokens, self._world.now)
        self.jobs.append(job)
        request = {"account": account, "model": "unit", "estimate": {"input_tokens": tokens}, "tags": {"job": job.name}}
        request["channel"] = "east"
        retries = 4 if self._world.chance(0.6) else 0
        if retries:
            request["request_id"] = job.name
        if self._world.chance(0.05):
            request["ttl"] = {"seconds": 700}
        machine = place or self._random.choice(self._nodes if self._world.chance(0.9) else [self._authority])
        self._call(job, lambda: machine, {"reserve": request}, retries, partial(self._reserved, job, machine, settles))
        return job

    def _call(self, job, pick_machine, operation, retries, then):
        """`then` gets the Result, or None when the retries have run out."""
        waiting = [True]

        def finish(encoded):
            if not waiting or (encoded and self._world.chance(self.lost_replies)):
                return
            waiting.pop()
            result = encoded and BatchResponse.FromString(encoded).results[0]
            if result and result.status.code != UNAVAILABLE:
                then(result)
            elif retries:
                self._world.note("retry", result.status.reason if result else "no answer")
                self._world.after(
                    self._random.randint(50, 1500), self._call, job, pick_machine, operation, retries - 1, then
                )
            else:
                then(None)

        machine = pick_machine()
        self._world.after(PATIENCE_MS if machine.ledger else 1, finish, None)
        machine.serve(BatchRequest(operations=[operation]).SerializeToString(), job.token, finish)

    def _anywhere(self, home):
        return home if self._world.chance(0.7) else self._random.choice([*self._nodes, self._authority])

    def _reserved(self, job, home, settles, result):
        if result is None or result.HasField("status"):
            self._end(job, result.status.reason if result else "gave up")
            return
        job.reservation_id, job.reserved_ms = result.reserve.reservation_id, self._world.now
        job.held = job.first_held = result.reserve.held_quota
        local = not job.reservation_id.startswith("0-")
        self._world.note("local reserve" if local else "forwarded reserve", job)
        if local and home in self._world.cut:
            self._world.note("reserve while cut off")
        self._on_admitted(job)
        if settles:
            step = self._extend if self._world.chance(0.15) else self._settle
            self._world.after(self._random.choice((5, 50, 400, 2000, 6000)), step, job, home)

    def _extend(self, job, home):
        tokens = job.tokens * self._random.choice((2, 10, 300))

        def extended(result):
            if result and result.HasField("extend"):
                job.tokens, job.held = tokens, result.extend.held_quota
                self._on_admitted(job)
            self._world.note(f"extend {result.status.reason or 'admitted' if result else 'gave up'}", job)
            self._settle(job, home)

        request = {"reservation_id": job.reservation_id, "estimate": {"input_tokens": tokens}}
        self._call(job, partial(self._anywhere, home), {"extend": request}, 2, extended)

    def _settle(self, job, home):
        operation = {"release": {"reservation_id": job.reservation_id}}
        if self._world.chance(0.85):
            job.used_tokens = self._random.choice((job.tokens, self._random.randint(0, job.tokens)))
            if self._world.chance(self.overruns):
                job.used_tokens = job.tokens * self._random.choice((2, 50))
                self._world.note("overrun", job)
            operation = {"commit": {"reservation_id": job.reservation_id, "usage": {"input_tokens": job.used_tokens}}}
        job.held = 0
        self._call(job, partial(self._anywhere, home), operation, 1000, partial(self._settled, job))

    def _settled(self, job, result):
        if result.HasField("commit"):
            job.charged, job.receipt_id = result.commit.charged_quota, result.commit.receipt_id
        self._end(job, result.status.reason or ("released" if job.used_tokens is None else "committed"))

    def _end(self, job, outcome):
        job.outcome = outcome
        self._world.note(outcome, job)
