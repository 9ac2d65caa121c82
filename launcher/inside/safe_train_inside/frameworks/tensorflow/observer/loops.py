"""Follows a hand-written loop by its tapes, its calls of a model and its optimizer.

Inside a `tf.function` those run only while it is traced. So each function's role is remembered from then.
"""

import weakref
from typing import Any, List, Optional, Tuple

from ....observer.progress import progress, training
from ..interception import Call, Interception
from ..library import tf, v1
from ..stage import Stage, observing

_MOST_PASSES = 4096


class _Role:
    """What a function did when it was traced."""

    trains = updates = evaluates = False
    evaluation_batch: Optional[int] = None


class Loops:
    def __init__(self, interception: Interception, stage: Stage) -> None:
        self._interception, self._stage = interception, stage
        self._roles: weakref.WeakKeyDictionary[Any, _Role] = weakref.WeakKeyDictionary()
        self._is_new_pass = False  # a tape has been opened, and no model called under it yet
        self._has_passed = True  # since the last update
        # The examples and the function of each, before the first update.
        self._passes: List[Tuple[Optional[int], Optional[_Role]]] = []
        interception.tape_opened.subscribe(self._tape_opened)
        interception.gradient.subscribe(self._gradient)
        interception.update.subscribe(self._update)
        interception.function_run.subscribe(self._function_run)

    def _role(self) -> Optional[_Role]:
        """Of the outermost function or graph that is being traced. None in eager code."""
        if tf.executing_eagerly():
            return None
        graph = v1().get_default_graph()
        while hasattr(graph, "outer_graph") and graph.outer_graph.building_function:
            graph = graph.outer_graph
        return self._roles.setdefault(graph, _Role())

    def _train(self) -> None:
        role = self._role()
        if role:
            role.trains = True
        else:  # after a finished training, a tape is as likely to draw a saliency map as to train
            self._stage.enter(None if progress.trained else "training")

    def _evaluate(self, examples: Optional[int]) -> None:
        role = self._role()
        if role:
            role.evaluates, role.evaluation_batch = True, examples
        else:
            training.evaluation_batch = examples or training.evaluation_batch
            self._stage.enter("evaluation")

    def model_called(self, examples: Optional[int], is_told_to_train: bool) -> bool:
        """Returns whether the call is part of training."""
        if examples and hasattr(tf, "distribute") and not tf.distribute.in_cross_replica_context():
            examples *= tf.distribute.get_strategy().num_replicas_in_sync
        if not (self._interception.tapes or is_told_to_train):
            self._evaluate(examples)
            return False
        progress.trained = progress.trained and not is_told_to_train
        if self._is_new_pass and training.passes is None and len(self._passes) < _MOST_PASSES:
            self._passes.append((examples, self._role()))
            training.batch = self._passes[0][0]
        self._is_new_pass = False
        self._train()
        return True

    def _tape_opened(self, call: Call) -> Any:
        if not self._stage.keras_methods:
            self._is_new_pass = self._is_new_pass or not self._interception.tapes
            self._has_passed = True
        return call.proceed()

    def _gradient(self, call: Call) -> Any:
        if not self._stage.keras_methods:
            with observing:
                self._train()
        return call.proceed()

    def _update(self, call: Call) -> Any:
        if self._stage.keras_methods:
            return call.proceed()
        role = None
        with observing:
            role = self._role()
            self._stage.saw_optimizer(call.args[0])
            # Passes that were traced in another function may have run any number of times.
            if self._passes and all(each == (training.batch, role) for each in self._passes):
                self._stage.first_update(training.batch, len(self._passes))
            self._passes, self._is_new_pass = [], False
            if role:
                role.updates = True
            else:
                progress.trained = False
            self._train()
        result = call.proceed()
        if not role:
            self._count()
        return result

    def _count(self) -> None:
        if self._has_passed:  # one optimizer may wrap another, and the two make one update
            self._has_passed = False
            self._stage.updated()

    def _function_run(self, call: Call) -> Any:
        role = None if self._stage.keras_methods else self._roles.get(call.args[0].graph)
        if not role:
            return call.proceed()
        outer = None
        with observing:
            outer = self._role()
            if role.updates and outer:
                outer.updates = True
            if role.trains:
                self._has_passed = True
                progress.trained = progress.trained and not role.updates
                self._train()
            elif role.evaluates and not self._interception.tapes:
                self._evaluate(role.evaluation_batch)
        result = call.proceed()
        if role.updates and not outer:
            self._count()
        return result
