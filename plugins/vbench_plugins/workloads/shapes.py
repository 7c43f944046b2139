"""The traffic that uperf and netperf can both make."""

from typing import Annotated, Literal

from pydantic import Field

from vbench.api import LATENCY_MEAN, TRANSACTIONS, Count, Measurement, Params, Size


class TrafficShape(Params):
    shape: Literal["rr", "stream"] = "rr"
    """Requests and responses, or a stream one way."""
    connections: Annotated[Count, Field(ge=1, le=10_000)] = 1
    """Parallel TCP connections."""
    request: Annotated[Size, Field(ge=1)] = 200
    """For rr, the size of a request."""
    response: Annotated[Size, Field(ge=1)] = 1000
    """For rr, the size of a response."""
    message: Annotated[Size, Field(ge=1)] = 30720
    """For a stream, the size of each write."""
    reverse: bool = False
    """The server sends the stream."""


def round_trips(rate: float, connections: int) -> list[Measurement]:
    """Each connection has one request under way at a time, which gives the mean round trip."""
    return [
        Measurement(LATENCY_MEAN, connections / rate, weight=rate),
        Measurement(TRANSACTIONS, rate),
    ]
