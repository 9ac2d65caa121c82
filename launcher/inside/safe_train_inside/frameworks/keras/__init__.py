"""Keras 3 and tf.keras 2. Its traced steps are rescued as any of TensorFlow's functions are."""

import functools
from typing import Any

from ...features import install_feature
from ...imports import after_import
from ...protocol import JobConfig
from .. import tensorflow
from .backup import Backups
from .calls import DirectCalls
from .eager import EagerRecompute
from .interception import TITLE, Interception
from .library import Keras
from .observer import Observer
from .predictions import Predictions

_PACKAGES = ("keras", "tf_keras", "tensorflow.python.keras")


def install(job_config: JobConfig) -> None:
    for name in _PACKAGES:
        after_import(name, functools.partial(_found, job_config))


def _found(job_config: JobConfig, package: Any) -> None:
    keras = Keras(package) if hasattr(package, "Model") else None
    if not keras or not keras.owns(keras.Model):  # as Keras 2.4, which is another name for tf.keras
        return
    adapter = tensorflow.install(job_config)
    interception = Interception(keras, adapter.interception.update)
    if not install_feature(TITLE, (), interception.install):
        return
    Observer(keras, interception, adapter)
    if job_config.backup:
        Backups(job_config, keras, interception)
    if keras.on_tensorflow:
        EagerRecompute(job_config, keras, interception, adapter)
        DirectCalls(job_config, keras, interception, adapter)
        Predictions(job_config, keras, interception, adapter)
