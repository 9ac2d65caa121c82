"""The private names of other libraries that the code inside the job admits to using."""

import runpy

from tests.lab import ROOT

INSIDE = ROOT / "launcher" / "inside"
# Each with its label in its `private.py`.
LISTED = {
    name: label
    for path in sorted(INSIDE.rglob("private.py"))
    for label, names in runpy.run_path(str(path)).items()
    if label.isupper()
    for name in ([names] if isinstance(names, str) else names)
}
