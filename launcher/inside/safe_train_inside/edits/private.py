"""Python's own private names that the edits need."""

SCRIPT = ("runpy:_run_module_as_main",)
OLD_PATHLIB = ("pathlib:_NormalAccessor",)  # Python 3.10's reference to `open`
