"""`python -m radiofix.runtime.child MODULE ARGUMENT...` runs a module that ends with its parent, even a killed one."""

import gc
import os
import runpy
import signal
import sys
import threading


def _end_with_parent(pipe: int) -> None:
    os.read(pipe, 1)  # the parent holds the other end, and never writes
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, args=(os.dup(0),), daemon=True).start()
    gc.set_threshold(20_000, 20, 20)  # a server then starts sooner
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
