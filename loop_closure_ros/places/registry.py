"""Choosing a back end by name."""

import pkgutil
from importlib import import_module
from importlib.metadata import entry_points

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places import backends
from loop_closure_ros.places.backend import Backend
from loop_closure_ros.places.conjunction import Conjunction
from loop_closure_ros.places.model_file import with_model
from loop_closure_ros.places.temporal.bayes import BayesFilter
from loop_closure_ros.places.temporal.particles import ParticleFilter

ENTRY_POINT_GROUP = "loop_closure_ros.backends"
FILTERS = {"bayes": BayesFilter, "particles": ParticleFilter}


def built_in_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(backends.__path__)]


def make_backend(config: Config) -> Backend:
    """An empty back end, as `config` describes it."""
    members = make_members(config)
    if config.retrieval.model:
        members = with_model(members, config)
    return Conjunction(config, members) if len(members) > 1 else members[config.backend_names[0]]


def filtered(backend: Backend) -> Backend:
    """`backend` behind the temporal filter of its configuration, if any. Each stream of queries needs its own."""
    name = backend.config.retrieval.filter
    return FILTERS[name](backend) if name in FILTERS else backend


def make_members(config: Config) -> dict[str, Backend]:
    """Each back end that `backend` names, bare and untrained."""
    return {name: _make_one(name, config) for name in config.backend_names}


def _make_one(name: str, config: Config) -> Backend:
    kind = _find(name)
    if kind.feature_types and config.features.type not in kind.feature_types:
        choices = " or ".join(kind.feature_types)
        raise ParameterError(f"backend {name} needs features.type {choices}, not {config.features.type}")
    return kind(config)


def _find(name: str) -> type[Backend]:
    if name in built_in_names():
        return getattr(import_module(f"{backends.__name__}.{name}"), name.title().replace("_", ""))
    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if name not in plugins.names:
        choices = ", ".join(sorted({*built_in_names(), *plugins.names}))
        raise ParameterError(f"unknown backend {name!r}; choose from {choices}, or join several with +")
    try:
        kind = plugins[name].load()
    except (ImportError, AttributeError) as error:
        raise ParameterError(f"backend {name} cannot be loaded from {plugins[name].value}: {error}") from error
    if not (isinstance(kind, type) and issubclass(kind, Backend)):
        raise ParameterError(f"backend {name} names {plugins[name].value}, which is not a subclass of Backend")
    return kind
