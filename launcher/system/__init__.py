"""Everything that differs between operating systems, behind one set of names."""

import sys

if sys.platform == "win32":
    from launcher.system.windows.channels import Channels
    from launcher.system.windows.command import command_line
    from launcher.system.windows.host import replace_file, state_folder
    from launcher.system.windows.lease import Lease, Post
    from launcher.system.windows.process_tree import ProcessTree
    from launcher.system.windows.signals import Signals
    from launcher.system.windows.streams import (
        is_broken_pipe,
        is_terminal,
        prepare_terminal,
        same_destination,
    )
else:
    from launcher.system.posix.channels import Channels
    from launcher.system.posix.host import (
        command_line,
        is_broken_pipe,
        is_terminal,
        prepare_terminal,
        replace_file,
        same_destination,
        state_folder,
    )
    from launcher.system.posix.lease import Lease, Post
    from launcher.system.posix.process_tree import ProcessTree
    from launcher.system.posix.signals import Signals
