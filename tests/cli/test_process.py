"""The command among other processes: signals, and outputs that cannot be written."""

import os
import signal
import subprocess
import sys
import time

import pytest

SYMCOUNT = [sys.executable, "-m", "symcount"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_stopped_build_leaves_nothing(name, tmp_path):
    number = getattr(signal, name)

    def heed():  # a shell's background jobs ignore some
        signal.signal(number, signal.SIG_DFL)

    words = [*SYMCOUNT, "build", "gpt2", "-o", tmp_path / "out.onnx"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, preexec_fn=heed) as child:
        while not any(path.stat().st_size for path in tmp_path.iterdir()) and child.poll() is None:
            time.sleep(0.005)
        child.send_signal(number)
        assert child.stderr.read() == b""
    assert child.returncode == 128 + number
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_named():
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        done = subprocess.run([*SYMCOUNT, "count", "mlp"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2
    assert done.stderr == b"symcount: cannot write: No space left on device\n"
