import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from stylegan2_ops.build import SOURCE_DIRECTORY

RUN_AN_OP = (
    "import torch, stylegan2_ops as ops;"
    "print(ops.fused_leaky_relu(torch.tensor([[-5.0, 1]]), scale=2).tolist(),"
    "ops.status().compiled, ops.status().detail)"
)


def start_python(code, cache, **variables):
    environment = os.environ | {"STYLEGAN2_OPS_CACHE": str(cache)} | variables
    return subprocess.Popen(
        [sys.executable, "-c", code],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def read_output(process):
    return process.communicate(timeout=600)[0]


def test_importing_builds_nothing(tmp_path):
    assert (
        read_output(start_python("import stylegan2_ops, hairstyle.stylist; print('ok')", tmp_path)) == "ok\n"
    )
    assert not list(tmp_path.iterdir())


def test_the_reference_runs_without_a_compiler(tmp_path):
    assert "[[-2.0, 2.0]] False no C++ compiler" in read_output(
        start_python(RUN_AN_OP, tmp_path, CXX="no-such-compiler")
    )


def test_a_failed_build_is_repeated_only_on_request_or_with_another_compiler(tmp_path, monkeypatch):
    calls, compiler = tmp_path / "calls", tmp_path / "c++"
    compiler.write_text(
        f'#!/bin/sh\ncase "$*" in *cpu.cpp*) echo >> "{calls}"; echo "mock failure"; exit 1;; esac\n'
        "echo 12.2.0\n"
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))

    def count_builds():
        return len(calls.read_text())

    first_output = read_output(start_python(RUN_AN_OP, tmp_path))
    (failure_log,) = tmp_path.glob("*.log")
    assert first_output.startswith(f"[[-2.0, 2.0]] False the build failed; see {failure_log}")
    assert "mock failure" in failure_log.read_text()
    assert (read_output(start_python(RUN_AN_OP, tmp_path)), count_builds()) == (first_output, 1)

    environment = os.environ | {"STYLEGAN2_OPS_CACHE": str(tmp_path)}
    retry = subprocess.run([sys.executable, "-m", "stylegan2_ops"], env=environment, capture_output=True)
    assert (retry.returncode, count_builds()) == (1, 2)

    os.utime(compiler, (0, 0))
    read_output(start_python(RUN_AN_OP, tmp_path))
    assert count_builds() == 3


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_a_killed_build_blocks_neither_of_the_next_two_runs(tmp_path):
    killed = start_python(RUN_AN_OP, tmp_path)
    while not list(tmp_path.glob("*/build.ninja")):
        assert killed.poll() is None
        time.sleep(0.05)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.communicate()
    for process in [start_python(RUN_AN_OP, tmp_path) for _ in range(2)]:
        assert "[[-2.0, 2.0]] True" in read_output(process)
    assert len(list(tmp_path.glob("*.so"))) == 1


@pytest.mark.skipif(not (shutil.which("nvcc") or os.environ.get("CI")), reason="needs nvcc")
def test_the_cuda_source_compiles(tmp_path):
    from torch.utils.cpp_extension import COMMON_NVCC_FLAGS, include_paths

    command = [
        "nvcc",
        "-c",
        SOURCE_DIRECTORY / "cuda.cu",
        "-o",
        tmp_path / "cuda.o",
        "-std=c++20",
        "-arch=sm_90",
    ]
    command += [*COMMON_NVCC_FLAGS, *(f"-I{path}" for path in include_paths())]
    compiled = subprocess.run(command, capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stderr
