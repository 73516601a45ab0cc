"""ONNX Runtime's settings and module-level functions, as far as they mean something here."""

import dataclasses
import enum
from typing import Any, NoReturn

from lamina import _arguments
from lamina._errors import InputError, UnsupportedError

CPU_PROVIDER = "CPUExecutionProvider"
_BUDGET_ENTRY = "lamina.memory_budget"

# The entries that would change what is read, written or computed, and the values that leave them off.
_REFUSED_ENTRIES = {
    "ep.context_enable": ("0",),
    "session.disable_cpu_ep_fallback": ("0",),
    "session.load_model_format": ("", "ONNX"),
    "session.model_external_initializers_file_folder_path": ("",),
    "session.set_denormal_as_zero": ("0",),
}


class GraphOptimizationLevel(enum.IntEnum):
    """Accepted for ONNX Runtime's sake. Lamina always optimises."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Accepted for ONNX Runtime's sake. All threads share each node."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """Accepted for ONNX Runtime's sake. The planner chooses the order."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclasses.dataclass(slots=True, eq=False)
class _ConfigEntries:
    _entries: dict[str, str] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise InputError(f"there is no config entry with the key {key!r}")
        return self._entries[key]


@dataclasses.dataclass(slots=True, eq=False, kw_only=True)
class SessionOptions(_ConfigEntries):
    """The settings of an `InferenceSession`. Those that are not listed here have no effect.

    Attributes:
        intra_op_num_threads: 0 for as many as the CPUs that the process may use.
        use_deterministic_compute: `deterministic` of `lamina.load`.
        memory_budget: That of `lamina.load`. The config entry "lamina.memory_budget" sets it too.
        optimized_model_filepath: Must stay empty.
        enable_profiling: Must stay off.
    """

    intra_op_num_threads: int = 0
    use_deterministic_compute: bool = False
    memory_budget: int | str | None = None
    optimized_model_filepath: str = ""
    enable_profiling: bool = False

    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"

    _dims: dict[str, int] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Notes an entry. One that would change results, or what is read or written, is refused."""
        if key in _REFUSED_ENTRIES and value not in _REFUSED_ENTRIES[key]:
            raise UnsupportedError(f"Lamina cannot honour the config entry {key} = {value!r}")
        if key == _BUDGET_ENTRY:
            self.memory_budget = _arguments.byte_count(value, key)
        elif key.startswith("lamina."):
            raise InputError(f"there is no config entry {key!r}; Lamina's only one is {_BUDGET_ENTRY!r}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        """The value that `add_session_config_entry` was given."""
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Fixes the input dims of this name, if the model has any."""
        self._dims[name] = _arguments.integer(size, f"dim '{name}'")

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> NoReturn:
        """Raises UnsupportedError."""
        raise UnsupportedError("Lamina does not read denotations; use add_free_dimension_override_by_name")

    def register_custom_ops_library(self, path: str, /) -> NoReturn:
        """Raises UnsupportedError."""
        raise UnsupportedError(f"Lamina cannot load ONNX Runtime's custom operator libraries, such as {path}")

    def add_initializer(self, name: Any, value: Any, /) -> NoReturn:
        """Raises UnsupportedError."""
        raise UnsupportedError("Lamina takes weights only from the model's files, or as overridable inputs")

    add_external_initializers = add_initializer

    def _load_keywords(self) -> dict[str, Any]:
        if self.optimized_model_filepath:
            raise UnsupportedError("Lamina writes no optimised model; leave optimized_model_filepath empty")
        if self.enable_profiling:
            raise UnsupportedError(
                "a session cannot be profiled; use `lamina bench` or `lamina run --profile`"
            )
        return {
            "threads": max(self.intra_op_num_threads, 0),
            "memory_budget": self.memory_budget,
            "deterministic": self.use_deterministic_compute,
        }


@dataclasses.dataclass(slots=True, eq=False, kw_only=True)
class RunOptions(_ConfigEntries):
    """The settings of calls of `InferenceSession.run`.

    Attributes:
        terminate: Setting it, from any thread, stops the calls that use these options with CancelledError.
            It is the only one that has an effect.
    """

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        """Notes an entry, which has no effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        """The value that `add_run_config_entry` was given."""
        return self._entry(key)


def get_available_providers() -> list[str]:
    """The CPU's provider is the only one."""
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    """The same as `get_available_providers`."""
    return get_available_providers()


def get_device() -> str:
    """Always "CPU"."""
    return "CPU"


def set_default_logger_severity(severity: int, /) -> None:
    """Has no effect: Lamina does not log."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Has no effect: Lamina does not log."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Has no effect: Lamina loads no libraries for devices."""


def disable_telemetry_events() -> None:
    """Has no effect: Lamina has no telemetry."""
