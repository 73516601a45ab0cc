"""A stand-in for ONNX Runtime's InferenceSession."""

import dataclasses
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from lamina import _arguments, _core
from lamina._arguments import ModelSource
from lamina._errors import InputError, UnsupportedError
from lamina._model import Model, TensorInfo, infer_shapes, load
from lamina._session_options import CPU_PROVIDER, RunOptions, SessionOptions

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]
Shape = list[int | str | None]

_TYPE_NAMES = {"float32": "float", "float64": "double", "float8_e8m0fnu": "float8e8m0"}


@dataclasses.dataclass(frozen=True)
class NodeArg:
    """An input or output of an `InferenceSession`.

    Attributes:
        type: Such as "tensor(float)" or "seq(tensor(int64))".
        shape: Each dim is a size, the file's name for it, or None. Empty if the rank is unknown.
    """

    name: str
    type: str
    shape: Shape


@dataclasses.dataclass(frozen=True)
class ModelMetadata:
    """What an ONNX file says about itself. If it has no `version`, that is 2**63 - 1."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class _Termination(threading.Event):
    """Shows `RunOptions.terminate` as the event that `Model.run` watches."""

    def __init__(self, options: RunOptions) -> None:
        self._options = options

    def is_set(self) -> bool:
        return self._options.terminate


def _check_providers(providers: Providers | None, options: Sequence[Mapping[Any, Any]] | None) -> None:
    entries = [providers] if isinstance(providers, str) else list(providers or ())
    if entries and options and len(options) != len(entries):
        raise InputError(f"there are {len(entries)} providers, but provider_options for {len(options)}")
    for entry in entries:
        name = entry[0] if isinstance(entry, tuple) and len(entry) == 2 else entry
        if not isinstance(name, str):
            raise InputError(f"a provider must be a name or a pair (name, options), not {entry!r}")
        if name != CPU_PROVIDER:
            warnings.warn(f"provider '{name}' is not available, so {CPU_PROVIDER} is used", stacklevel=3)


def _dims_of_model(source: ModelSource, dims: dict[str, int]) -> dict[str, int]:
    """ONNX Runtime ignores the override of a dim that no input has."""
    if not dims:
        return {}
    names = {symbol.get("source_name", name) for name, symbol in infer_shapes(source)["symbols"].items()}
    return {name: size for name, size in dims.items() if name in names}


def _type_text(dtype: str, is_sequence: bool, is_optional: bool) -> str:
    text = f"tensor({_TYPE_NAMES.get(dtype, dtype.replace('_', ''))})"
    text = f"seq({text})" if is_sequence else text
    return f"optional({text})" if is_optional else text


def _merged_shape(inferred: Sequence[int | str] | None, declared: Shape | None, names: set[str]) -> Shape:
    """A size that inference found wins; then the file's word; then the name of an input's dim."""
    if inferred is None:
        return declared or []
    if declared is None or len(declared) != len(inferred):
        declared = [None] * len(inferred)
    shape: Shape = []
    for found, stated in zip(inferred, declared, strict=True):
        if isinstance(found, int) and found >= 0:
            shape.append(found)
        else:
            shape.append(found if stated is None and found in names else stated)
    return shape


class InferenceSession:
    """A model behind ONNX Runtime's interface, so that `import lamina as onnxruntime` is enough.

    Args:
        path_or_bytes: As `path` of `lamina.load`.
        sess_options: Later changes to them have no effect.
        providers: Names, or pairs of a name and options. The CPU is used, with a warning for each other.
        provider_options: One dict for each provider. They have no effect, and nor have further keywords.
    """

    __module__ = "lamina"

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **keywords: Any,
    ) -> None:
        if sess_options is not None and not isinstance(sess_options, SessionOptions):
            kind = type(sess_options)
            raise InputError(
                f"sess_options must be lamina.SessionOptions, not {kind.__module__}.{kind.__name__}"
            )
        _check_providers(providers, provider_options)
        self._options = sess_options or SessionOptions()
        resources = self._options._load_keywords()

        metadata = _core.metadata_of(_arguments.source(path_or_bytes))
        self._declared: dict[str, Shape] = metadata.pop("declared_shapes")
        self._metadata = ModelMetadata(**metadata)
        self._model = load(
            path_or_bytes, dims=_dims_of_model(path_or_bytes, self._options._dims), **resources
        )

        self._inputs = [TensorInfo(*info) for info in self._model._compiled.inputs()]
        self._output_names = [info.name for info in self._model.outputs]
        self._untied: Model | None = None
        self._lock = threading.Lock()

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Computes the named outputs in that order, or all of them if there are no names.

        The feeds are as in `Model.run`, and so are the errors.
        """
        if isinstance(output_names, str):
            raise InputError(f"output_names must be a list, such as [{output_names!r}]")
        names = output_names or self._output_names
        for name in names:
            if name not in self._output_names:
                known = ", ".join(map(repr, self._output_names))
                raise InputError(f"the model has no output named {name!r}; its outputs are {known}")
        cancel = None if run_options is None else _Termination(run_options)
        try:
            results = self._model.run(input_feed, cancel=cancel)
        except InputError:
            if not self._has_unequal_namesakes(input_feed):
                raise
            results = self._untied_model().run(input_feed, cancel=cancel)
        return [results[name] for name in names]

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no value in the file, with those that no output needs."""
        return self._node_args(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the model's order."""
        return self._node_args(self._model.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a value in the file."""
        return self._node_args(self._model.overridable_inputs)

    def get_modelmeta(self) -> ModelMetadata:
        """The file's description of itself. A TensorFlow model's is empty."""
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        """Those that the session was made with."""
        return self._options

    def get_providers(self) -> list[str]:
        """Always the CPU's provider alone."""
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The CPU's provider has none."""
        return {CPU_PROVIDER: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[Any, Any]] | None = None
    ) -> None:
        """Warns of each provider other than the CPU's, which stays in use."""
        _check_providers(providers, provider_options)

    def enable_fallback(self) -> None:
        """Has no effect: there is only one provider."""

    disable_fallback = enable_fallback

    def io_binding(self) -> NoReturn:
        """Raises UnsupportedError."""
        raise UnsupportedError("there is no IO binding; `run` reads in place, and `Model.run` takes `out`")

    def _node_args(self, tensors: list[TensorInfo]) -> list[NodeArg]:
        containers = _core.containers_of(self._model._compiled)
        names = {
            dim for info in self._inputs for dim in self._declared.get(info.name, ()) if isinstance(dim, str)
        }
        result = []
        for name, dtype, shape in tensors:
            is_sequence, is_optional = containers.get(name, (False, False))
            dims = [] if is_sequence else _merged_shape(shape, self._declared.get(name), names)
            result.append(NodeArg(name, _type_text(dtype, is_sequence, is_optional), dims))
        return result

    def _has_unequal_namesakes(self, feeds: Mapping[str, Any]) -> bool:
        sizes: dict[str, int] = {}
        for name, _, shape in self._inputs if isinstance(feeds, Mapping) else ():
            for dim, size in zip(shape or (), getattr(feeds.get(name), "shape", ()), strict=False):
                if isinstance(dim, str) and sizes.setdefault(dim, size) != size:
                    return True
        return False

    def _untied_model(self) -> Model:
        """ONNX Runtime lets dims of one name differ, and some files count on it."""
        with self._lock:
            if self._untied is None:
                recipe = self._model._recipe()
                shapes = {
                    name: [dim if isinstance(dim, int) else "" for dim in shape]
                    for name, _, shape in self._inputs
                    if shape and name in self._declared
                }
                options = recipe.options | {"dims": None, "input_shapes": shapes}
                self._untied = recipe._replace(options=options).load()
            return self._untied
