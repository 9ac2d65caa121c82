"""Snapshots of cards. None means that the driver would not say."""

from dataclasses import dataclass

from launcher.units import format_size


@dataclass(frozen=True)
class Holder:
    pid: int
    bytes: int | None


@dataclass(frozen=True)
class Card:
    id: str  # as it is spelled in CUDA_VISIBLE_DEVICES
    uuid: str | None = None
    name: str | None = None
    total: int | None = None
    free: int | None = None
    load: int | None = None  # percent
    holders: tuple[Holder, ...] | None = None
    fault: str | None = None  # why nothing can run on it
    exclusive: bool = False  # it takes one process at a time
    pages: bool = False  # its driver can page to the host's memory
    instances: tuple["Card", ...] = ()  # its MIG instances

    @property
    def key(self) -> str:
        """The same for every spelling of this card."""
        return self.uuid or self.id

    def __str__(self) -> str:
        facts = [self.name] if self.name else []
        if self.free is not None and self.total is not None:
            facts.append(f"{format_size(self.free)} of {format_size(self.total)} free")
        if self.load:
            facts.append(f"{self.load}% load")
        if self.fault:
            facts.append(self.fault)
        return f"GPU {self.id} ({', '.join(facts)})" if facts else f"GPU {self.id}"
