"""What a prediction costs, beside what users would run instead. Run it on an idle machine.

python -m benchmarks.speed [--bundle B] [--actar BUNDLE CLIP] [--plot OUT.png] [--overload]
"""

import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.modules["openvino_telemetry"] = None  # OpenVINO reports to its maker if it can import this.
