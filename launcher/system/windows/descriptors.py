"""What another process has open. Windows counts every byte of a file, and sockets apart from files."""


def file_offsets(pid: int) -> int:
    return 0


def writes_include_sockets(pid: int) -> bool:
    return False
