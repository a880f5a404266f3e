"""Build the kernels in advance, even after a failed build: `python -m stylegan2_ops [cpu|cuda]`."""

import argparse
import sys

from stylegan2_ops.build import SOURCE_FILES, clear_build_failures, status

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("device_type", nargs="?", choices=SOURCE_FILES, default="cpu")
device_type = parser.parse_args().device_type
clear_build_failures(device_type)
result = status(device_type)
print(result.detail)
sys.exit(not result.compiled)
