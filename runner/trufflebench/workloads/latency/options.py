"""The config's `[latency]` table."""

from pydantic import Field, PositiveInt

from trufflebench.support.fields import Seconds, Table


class LatencyConfig(Table):
    serial: PositiveInt = 100
    clients: int = Field(default=6, ge=1, le=32)  # unless stated, a run may lower it
    waves: PositiveInt = 20
    serial_p95_seconds: Seconds = 2.0
    concurrent_p95_seconds: Seconds = 5.0


class LatencyOptions(Table):
    latency: LatencyConfig = LatencyConfig()
