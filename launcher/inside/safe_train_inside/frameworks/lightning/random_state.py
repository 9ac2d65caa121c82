"""The state of the random generators that a training draws from, as plain data."""

import base64
import random
import sys
from typing import Any, Dict

torch: Any = sys.modules["torch"]


def get() -> Dict[str, Any]:
    version, words, spare = random.getstate()
    state = {"python": [version, list(words), spare], "cpu": _text(torch.get_rng_state())}
    numpy = sys.modules.get("numpy.random")
    if numpy:
        name, keys, *rest = numpy.get_state()
        state["numpy"] = [name, keys.tolist(), *rest]
    if torch.cuda.is_initialized():
        state["cuda"] = _text(torch.cuda.get_rng_state())
    return state


def put(state: Dict[str, Any]) -> None:
    version, words, spare = state["python"]
    random.setstate((version, tuple(words), spare))
    torch.set_rng_state(_tensor(state["cpu"]))
    if "numpy" in state and "numpy.random" in sys.modules:
        sys.modules["numpy.random"].set_state(tuple(state["numpy"]))
    if "cuda" in state:
        torch.cuda.set_rng_state(_tensor(state["cuda"]))


def _text(tensor: Any) -> str:
    return base64.b64encode(bytes(tensor.tolist())).decode()


def _tensor(text: str) -> Any:
    return torch.tensor(list(base64.b64decode(text)), dtype=torch.uint8, device="cpu")
