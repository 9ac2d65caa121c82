"""Where a forward pass is cut. It needs no framework."""

from launcher.inside.safe_train_inside.frameworks.tensorflow.graph.segments import Value, plan


def test_a_chain_of_100_activations_holds_about_14():
    found = plan([Value(at, at + 1, 1000, saved=True) for at in range(100)], 100)
    assert found.before == 100_000
    assert 13_000 <= found.after <= 16_000


def test_nothing_is_gained_where_every_activation_is_used_at_the_end():
    assert not plan([Value(at, 99, 1000, saved=True) for at in range(99)], 100).helps
