"""Which cards CUDA_VISIBLE_DEVICES allows. NVML and the Docker engine both ignore it."""

import os
import re

from trufflebench.record.gpu import Card, GpuHost
from trufflebench.support.errors import InputError
from trufflebench.telemetry.nvml import NO_PERMISSION

VARIABLE = "CUDA_VISIBLE_DEVICES"


def visible_cards(host: GpuHost) -> list[Card]:
    """In the variable's order. As in CUDA, the list ends at an entry that names no card."""
    if VARIABLE not in os.environ:
        return host.cards
    visible: dict[str, Card] = {}
    by_number = False
    for entry in map(str.strip, os.environ[VARIABLE].split(",")):
        card = _card_named(host, entry)
        if card is None:
            break
        visible[card.uuid] = card
        by_number = by_number or entry.isdecimal()
    if by_number and len(visible) < len(host.cards) and _numbers_may_differ(host):
        raise InputError(
            f"{describe_setting()} is ambiguous, since this host's cards differ and CUDA numbers "
            "the fastest first. Set CUDA_DEVICE_ORDER=PCI_BUS_ID to mean nvidia-smi's numbers, "
            "or list UUIDs."
        )
    return list(visible.values())


def describe_setting() -> str:
    return f"{VARIABLE}={os.environ.get(VARIABLE)!r}"


def _card_named(host: GpuHost, entry: str) -> Card | None:
    if re.fullmatch("[0-9]{1,9}", entry):
        # CUDA does not count the cards that a scheduler's cgroup closes to us, and NVML does.
        closed = [index for index, why in host.unreadable_cards.items() if why == NO_PERMISSION]
        numbered = {it.index - sum(index < it.index for index in closed): it for it in host.cards}
        return numbered.get(int(entry))
    matches = [card for card in host.cards if card.uuid.lower().startswith(entry.lower())]
    return matches[0] if entry.startswith("GPU-") and len(matches) == 1 else None


def _numbers_may_differ(host: GpuHost) -> bool:
    """Among cards of one model, CUDA's default order is that of the bus, like NVML's."""
    by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    return not by_bus and len({card.name for card in host.cards}) > 1
