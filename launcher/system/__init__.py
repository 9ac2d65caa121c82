"""Everything that differs between operating systems, behind one set of names."""

from launcher.system.posix.channels import Channels
from launcher.system.posix.family import Family
from launcher.system.posix.host import inherited_environment, oom_kills, state_folder
from launcher.system.posix.lease import Lease
from launcher.system.posix.signals import Signals

__all__ = ["Channels", "Family", "Lease", "Signals", "inherited_environment", "oom_kills", "state_folder"]
