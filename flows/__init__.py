"""From survey files to a promoted model."""

import os

from radiofix.runtime.telemetry import silence_telemetry

silence_telemetry()
# Arrow's own allocator keeps what it frees, where NumPy cannot reuse it: a third more memory for a large survey.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
