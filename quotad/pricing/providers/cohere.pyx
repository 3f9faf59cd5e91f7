"""Cohere, which bills billed_units. Its `tokens` also counts a preamble that it does not charge for.

Self-hosted rerankers copy the API, and fill in only `tokens`.
"""

from quotad.pricing.providers.tally cimport count

from quotad.pricing.providers.shape import Count, Shape, Unreadable, decoder_of


class BilledUnits(Shape):
    input_tokens: Count = None
    output_tokens: Count = None
    image_tokens: Count = None
    search_units: Count = None
    classifications: Count = None
    images: Count = None
    pages: Count = None


class Meta(Shape):
    billed_units: BilledUnits | None = None
    tokens: BilledUnits | None = None


class Response(Meta):
    usage: Meta | None = None  # Chat v2
    meta: Meta | None = None


class Document(Response):
    delta: Response | None = None  # The last event of a v2 stream.
    response: Response | None = None  # The last event of a v1 stream.


cdef object decode = decoder_of(Document)
cdef object NO_UNITS = BilledUnits()


cdef int read_cohere(object json, Tally tally) except -1:
    response = decode(json)
    response = response.delta or response.response or response
    meta = response.usage or response.meta or response
    units = meta.billed_units
    if units is None or units == NO_UNITS:
        units = meta.tokens
    if units is None or units == NO_UNITS:
        raise Unreadable("it has no counts in billed_units or tokens")
    tally.usage.input_tokens = count(tally, units.input_tokens)
    tally.usage.output_tokens = count(tally, units.output_tokens)
    tally.usage.image_input_tokens = count(tally, units.image_tokens)
    tally.usage.calls = count(tally, units.search_units or units.classifications or units.pages or units.images)
    return 0
