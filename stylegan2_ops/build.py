"""Building the kernels on first use, and reporting why a build is not possible."""

import hashlib
import logging
import os
import shutil
import sys
import tempfile
import traceback
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs
import torch
from filelock import FileLock

log = logging.getLogger(__name__)
SOURCE_DIRECTORY = Path(__file__).parent / "csrc"
SOURCE_FILES = {"cpu": "cpu.cpp", "cuda": "cuda.cu"}
_AVX2_FLAGS = ["-mavx2", "-mfma", "-mf16c"]
_INSTRUCTION_SET_FLAGS = {
    "AVX2": _AVX2_FLAGS,
    "AVX512": [*_AVX2_FLAGS, "-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512dq"],
}


@dataclass(frozen=True)
class Status:
    compiled: bool  # If not, the PyTorch reference runs.
    detail: str  # The library that is loaded, or why none is.


def _get_compiler_flags() -> list[str]:
    """ATen's vector types follow CPU_CAPABILITY, and its `parallel_for` is threaded only under OpenMP."""
    if sys.platform == "win32":
        return ["/O2", "/openmp"]
    flags = ["-O3", "-fopenmp"] if sys.platform == "linux" else ["-O3"]
    if (capability := torch.backends.cpu.get_cpu_capability()) in _INSTRUCTION_SET_FLAGS:
        flags += [
            *_INSTRUCTION_SET_FLAGS[capability],
            f"-DCPU_CAPABILITY={capability}",
            f"-DCPU_CAPABILITY_{capability}",
        ]
    return flags


def _compute_digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _get_cache_directory() -> Path:
    return Path(os.environ.get("STYLEGAN2_OPS_CACHE") or platformdirs.user_cache_dir("stylegan2_ops"))


def _get_library_path(device_type: str) -> Path:
    """The file name hashes every input of the build, so a stale binary is never loaded."""
    gpu_count = torch.cuda.device_count() if device_type == "cuda" else 0
    capabilities = [torch.cuda.get_device_capability(index) for index in range(gpu_count)]
    sources = [path.read_bytes() for path in sorted(SOURCE_DIRECTORY.iterdir())]
    digest = _compute_digest((torch.__version__, sys.platform, _get_compiler_flags(), capabilities, sources))
    return _get_cache_directory() / f"{device_type}-{digest}.{'dll' if sys.platform == 'win32' else 'so'}"


def _build_and_load(device_type: str, library: Path) -> None:
    from torch.utils import cpp_extension

    log.info("Compiling the %s kernels, once", device_type.upper())
    # A new directory holds no lock file of a killed build, on which PyTorch would block indefinitely.
    prefix = f"{library.stem}.build"
    for stale_directory in library.parent.glob(f"{prefix}*"):
        shutil.rmtree(stale_directory, ignore_errors=True)
    with tempfile.TemporaryDirectory(
        prefix=prefix, dir=library.parent, ignore_cleanup_errors=True
    ) as directory:
        built_library = cpp_extension.load(
            f"stylegan2_ops_{device_type}",
            [str(SOURCE_DIRECTORY / SOURCE_FILES[device_type])],
            extra_cflags=_get_compiler_flags(),
            extra_cuda_cflags=["-O3"],
            build_directory=directory,
            is_python_module=False,
        )
        Path(built_library).replace(library)


def _find_toolchain(device_type: str) -> list[Path]:
    """Return the programs that the build runs, or raise RuntimeError naming a missing one."""
    # On import it warns about CUDA, even in a build for the CPU.
    logging.getLogger("torch.utils.cpp_extension").addFilter(lambda record: "No CUDA" not in str(record.msg))
    from torch.utils import cpp_extension

    if not (compiler := shutil.which(cpp_extension.get_cxx_compiler())):
        raise RuntimeError(f"no C++ compiler: {cpp_extension.get_cxx_compiler()} was not found")
    if not shutil.which("ninja"):  # A virtual environment that is not activated is not on PATH.
        import ninja

        os.environ["PATH"] += os.pathsep + ninja.BIN_DIR
    if device_type == "cpu":
        return [Path(compiler)]
    if not (cpp_extension.CUDA_HOME and (nvcc := shutil.which(Path(cpp_extension.CUDA_HOME, "bin", "nvcc")))):
        raise RuntimeError("no CUDA toolkit: put nvcc on PATH or set CUDA_HOME")
    return [Path(compiler), Path(nvcc)]


def _build_once(device_type: str, library: Path) -> None:
    """Build and load `library`, unless a failure is logged for it with the same toolchain."""
    toolchain = [(path.resolve(), path.stat().st_mtime_ns) for path in _find_toolchain(device_type)]
    failure_log = library.with_suffix(f".{_compute_digest(toolchain)}.log")
    if not failure_log.exists():
        try:
            return _build_and_load(device_type, library)
        except Exception as error:  # PyTorch, ninja and the dynamic loader share no narrower class.
            failure_log.write_text("".join(traceback.format_exception(error)), encoding="utf-8")
    raise RuntimeError(
        f"the build failed; see {failure_log}, and retry with `python -m stylegan2_ops {device_type}`"
    )


def clear_build_failures(device_type: str) -> None:
    """Delete the failure logs for `device_type`, so that the next process or `status` call builds again."""
    for failure_log in _get_cache_directory().glob(f"{device_type}-*.log"):
        failure_log.unlink(missing_ok=True)
    status.cache_clear()


@cache
def status(device_type: str = "cpu") -> Status:
    """Load the kernels for `device_type`, building them if necessary, and return the outcome."""
    if os.environ.get("STYLEGAN2_OPS") == "reference":
        return Status(False, "STYLEGAN2_OPS=reference is set")
    if device_type not in SOURCE_FILES:
        return Status(False, f"there are no kernels for {device_type}")
    if device_type == "cuda" and not torch.cuda.is_available():
        return Status(False, "PyTorch detects no CUDA device")
    library = _get_library_path(device_type)
    try:
        library.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(library.with_suffix(".lock")):  # The system releases it when its process exits.
            if library.exists():
                torch.ops.load_library(str(library))
            else:
                _build_once(device_type, library)
    except (ImportError, OSError, RuntimeError) as error:
        return Status(False, f"{error}: {error.__cause__}" if error.__cause__ else str(error))
    return Status(True, str(library))


@torch.compiler.assume_constant_result
def has_kernels(device_type: str) -> bool:
    return status(device_type).compiled
