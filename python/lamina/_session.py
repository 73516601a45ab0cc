"""A stand-in for ONNX Runtime's InferenceSession."""

import concurrent.futures
import copy
import dataclasses
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamina import _arguments, _core
from lamina._arguments import ModelSource
from lamina._binding import IOBinding, OrtValue, tensor_type, unwrapped
from lamina._errors import InputError
from lamina._model import Model, TensorInfo, infer_shapes, load
from lamina._session_options import CPU_PROVIDER, RunOptions, SessionOptions

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]
Shape = list[int | str | None]

# The keywords that ONNX Runtime reads.
_IGNORED_KEYWORDS = frozenset({"disabled_optimizers", "enable_fallback", "read_config_from_model"})
# Exporters write these for a dim that has no name.
_NO_NAMES = ("", "?", "None")


@dataclasses.dataclass(frozen=True)
class NodeArg:
    """An input or output of an `InferenceSession`.

    Attributes:
        type: Such as "tensor(float)" or "seq(tensor(int64))".
        shape: Each dim is a size, the file's name for it, or None. Empty if the rank is unknown.
    """

    name: str
    type: str
    shape: Shape = dataclasses.field(hash=False)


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
        name = entry[0] if isinstance(entry, tuple | list) and len(entry) == 2 else entry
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
    text = f"seq({tensor_type(dtype)})" if is_sequence else tensor_type(dtype)
    return f"optional({text})" if is_optional else text


def _merged_shape(
    inferred: Sequence[int | str] | None, declared: Shape | None, names: dict[str, str]
) -> Shape:
    """A size that inference found wins; then the file's word; then the name of an input's dim."""
    if inferred is None:
        return list(declared or ())
    if declared is None or len(declared) != len(inferred):
        declared = [None] * len(inferred)
    shape: Shape = []
    for found, stated in zip(inferred, declared, strict=True):
        if isinstance(found, int):
            shape.append(found if found >= 0 else stated)
        else:
            shape.append(names.get(found) if stated is None else stated)
    return shape


def _shape_of(feed: Any) -> tuple[int, ...] | None:
    try:
        return None if feed is None else tuple(np.shape(feed))
    except (TypeError, ValueError, RuntimeError):
        return None


@functools.cache
def _callers(process: int) -> concurrent.futures.Executor:
    """The threads of `run_async`. A forked process needs its own."""
    return concurrent.futures.ThreadPoolExecutor(thread_name_prefix="lamina")


class InferenceSession:
    """A model behind ONNX Runtime's interface, so that `import lamina as onnxruntime` is enough.

    Args:
        path_or_bytes: As `path` of `lamina.load`.
        sess_options: Later changes to them have no effect.
        providers: Names, or pairs of a name and options. The CPU is used, with a warning for each other.
        provider_options: One dict for each provider. They have no effect.
        keywords: They have no effect, and each that ONNX Runtime does not know gives a warning.
    """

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
        for name in sorted(keywords.keys() - _IGNORED_KEYWORDS):
            advice = "; set it on SessionOptions" if hasattr(SessionOptions, name) else ""
            warnings.warn(f"the keyword '{name}' has no effect{advice}", stacklevel=2)
        _check_providers(providers, provider_options)
        self._options = copy.deepcopy(sess_options or SessionOptions())
        resources = self._options._load_keywords()

        metadata = _core.metadata_of(_arguments.source(path_or_bytes))
        self._declared: dict[str, Shape] = metadata.pop("declared_shapes")
        self._metadata = ModelMetadata(**metadata)
        self._model = load(
            path_or_bytes, dims=_dims_of_model(path_or_bytes, self._options._dims), **resources
        )

        self._containers = _core.containers_of(self._model._compiled)
        self._inputs = [TensorInfo(*info) for info in self._model._compiled.inputs()]
        self._outputs = {info.name: info for info in self._model.outputs}
        self._all_names = [info.name for info in self._model.outputs]
        self._input_shapes = {
            name: [self._options._dims.get(dim, dim) if isinstance(dim, str) else dim for dim in shape]
            for name, _, _ in self._inputs
            if (shape := self._declared.get(name)) is not None and not self._containers[name][0]
        }
        self._lenient: dict[str, Model] = {}
        self._lock = threading.Lock()

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Computes the named outputs in that order, or all of them if there are no names.

        The feeds are OrtValues or as in `Model.run`, and the errors are those of `Model.run`.
        """
        names = self._output_names(output_names)
        results = self._compute(input_feed, run_options)
        return [results[name] for name in names]

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, with each result in an OrtValue."""
        names = self._output_names(output_names)
        results = self._compute(input_dict_ort_values, run_options)
        return [self._ort_value(name, results[name]) for name in names]

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread does `run`, and then `callback(results, user_data, error)`.

        `error` is "", or else the error's message, with no results. The arrays must not change until then.
        """
        names = output_names[:] if isinstance(output_names, list) else output_names
        feeds = dict(input_feed)

        def call() -> None:
            try:
                results, message = self.run(names, feeds, run_options), ""
            except Exception as error:
                results, message = [], str(error) or repr(error)
            try:
                callback(results, user_data, message)
            except Exception as error:
                # The pool would keep it in a future that nobody reads.
                sys.excepthook(type(error), error, error.__traceback__)

        _callers(os.getpid()).submit(call)

    def io_binding(self) -> IOBinding:
        """A new, empty binding for `run_with_iobinding`."""
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Computes the bound outputs from the bound inputs."""
        if getattr(iobinding, "_session", None) is not self:
            raise InputError("the binding must come from this session's io_binding()")
        iobinding._run(run_options)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no value in the file, with those that no output needs."""
        return [
            dataclasses.replace(arg, shape=list(self._input_shapes.get(arg.name, arg.shape)))
            for arg in self._node_args(self._inputs)
        ]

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
        """The session's copy of those that it was made with."""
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

    def end_profiling(self) -> str:
        """Always "", the path of no file: a session is never profiled."""
        return ""

    def _output_names(self, asked: Iterable[str] | None) -> list[str]:
        if asked is None:
            return self._all_names
        if isinstance(asked, str):
            raise InputError(f"output_names must be a list, such as [{asked!r}]")
        names = list(asked)
        for name in names:
            if not isinstance(name, str) or name not in self._outputs:
                known = ", ".join(map(repr, self._outputs))
                raise InputError(f"the model has no output named {name!r}; its outputs are {known}")
        return names or self._all_names

    def _compute(
        self, feeds: Mapping[str, Any], options: RunOptions | None, out: dict[str, NDArray[Any]] | None = None
    ) -> dict[str, Any]:
        if not isinstance(feeds, dict | Mapping):
            raise InputError(f"input_feed must be a dict of arrays by name, not {type(feeds).__name__}")
        if options is not None and not hasattr(options, "terminate"):
            raise InputError(f"run_options must be lamina.RunOptions, not {type(options).__name__}")
        feeds = {name: unwrapped(feed) for name, feed in feeds.items()}
        cancel = None if options is None else _Termination(options)
        try:
            return self._model.run(feeds, out=out, cancel=cancel)
        except InputError:
            shapes = self._lenient_shapes(feeds)
            if shapes is None:
                raise
        return self._lenient_model(shapes).run(feeds, out=out, cancel=cancel)

    def _ort_value(self, name: str, value: Any) -> OrtValue:
        return OrtValue(value, _type_text(self._outputs[name].dtype, self._containers[name][0], False))

    def _node_args(self, tensors: list[TensorInfo]) -> list[NodeArg]:
        names = {
            symbol: stated
            for name, _, shape in self._inputs
            for symbol, stated in zip(shape or (), self._input_shapes.get(name, ()), strict=False)
            if isinstance(symbol, str) and isinstance(stated, str)
        }
        result = []
        for name, dtype, shape in tensors:
            is_sequence, is_optional = self._containers.get(name, (False, False))
            dims = [] if is_sequence else _merged_shape(shape, self._declared.get(name), names)
            result.append(NodeArg(name, _type_text(dtype, is_sequence, is_optional), dims))
        return result

    def _lenient_shapes(self, feeds: Mapping[str, Any]) -> dict[str, list[int | str]] | None:
        """The input shapes that admit these feeds, if they take a liberty that ONNX Runtime allows.

        There, dims of one name may differ, and a scalar may come with axes. Some programs count on it.
        """
        shapes: dict[str, list[int | str]] = {}
        sizes: dict[str, int] = {}
        takes_liberty = False
        for name, declared in self._input_shapes.items():
            shapes[name] = [dim if isinstance(dim, int) else "" for dim in declared]
            fed = _shape_of(feeds.get(name)) or ()
            if not declared and set(fed) == {1}:
                shapes[name], takes_liberty = list(fed), True
            for dim, size in zip(declared, fed, strict=False):
                if isinstance(dim, str) and dim not in _NO_NAMES and sizes.setdefault(dim, size) != size:
                    takes_liberty = True
        return shapes if takes_liberty else None

    def _lenient_model(self, shapes: dict[str, list[int | str]]) -> Model:
        key = repr(shapes)
        with self._lock:
            if key not in self._lenient:
                recipe = self._model._recipe()
                options = recipe.options | {"dims": None, "input_shapes": shapes}
                self._lenient[key] = recipe._replace(options=options).load()
            return self._lenient[key]
