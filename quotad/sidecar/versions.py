"""The versions of the link. A sidecar speaks one, and its authority must know it: so upgrade the authorities first."""

from quotad.refusals import Refused

LINK_VERSIONS = [1, 2]
"""Those that an authority serves, oldest first. A sidecar speaks the last."""


def check_link_version(version: int) -> None:
    if version not in LINK_VERSIONS:
        served = " and ".join(map(str, LINK_VERSIONS))
        raise Refused("LINK_VERSION", f"the sidecar speaks version {version} of the link, and the authority {served}")
