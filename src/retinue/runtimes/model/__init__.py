"""The runtime in which one step is one streamed request to a model."""

from retinue.runtimes.model.runtime import ModelConnection, ModelRuntime

__all__ = ["ModelConnection", "ModelRuntime"]
