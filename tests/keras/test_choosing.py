"""Which remedy follows a failure, and where a forward pass is cut. Neither needs a framework."""

import pytest

from launcher.inside.safe_train_inside.frameworks.keras import chosen
from launcher.inside.safe_train_inside.frameworks.keras.recompute.plan import Value, plan
from launcher.inside.safe_train_inside.protocol import JobConfig

DEFAULT = [["inference_slices", True], ["recompute", True], ["micro_batches", "double"]]


@pytest.mark.parametrize(
    ("ladder", "fidelity", "kind", "refused", "tried"),
    [
        (DEFAULT, "any", "train", [], "4 8 16 16+"),
        (DEFAULT, "any", "train", ["exact"], "1+ 2+ 4+ 8+ 16+"),
        (DEFAULT, "exact", "train", ["exact"], "1+"),
        (DEFAULT, "any", "train", ["exact", "any"], "1+"),
        (DEFAULT, "any", "predict", [], "4 8 16"),
        ([["micro_batches", 3], ["micro_batches", 64]], "any", "test", [], "3 16"),
        ([["recompute", True]], "any", "test", [], ""),
        ([["inference_slices", True]], "any", "train", [], ""),
    ],
)
def test_the_order_of_remedies_for_a_batch_of_16(monkeypatch, ladder, fidelity, kind, refused, tried):
    monkeypatch.setattr(chosen, "job_config", JobConfig(in_place=ladder, fidelity=fidelity))
    choice, seen = chosen.Choice(), []
    while choice := chosen.following(choice, kind, 16, True, refused):
        seen.append(f"{choice.slices}{'+' * choice.recompute}")
    assert " ".join(seen) == tried


def test_a_chain_of_100_activations_holds_about_14():
    found = plan([Value(at, at + 1, 1000, saved=True) for at in range(100)], 100)
    assert found.before == 100_000
    assert 13_000 <= found.after <= 16_000


def test_nothing_is_gained_where_every_activation_is_used_at_the_end():
    assert not plan([Value(at, 99, 1000, saved=True) for at in range(99)], 100).helps
