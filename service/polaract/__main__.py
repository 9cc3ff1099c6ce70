"""Where the `polaract` command starts. Each camera's worker imports this too, so it loads late."""

import gc
import os


def main() -> None:
    # Else numpy and OpenCV would each start a thread for every core, in every worker.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, so collecting during them, or at exit, is wasted.
    gc.disable()
    from polaract.cli.app import app
    from polaract.cli.options import run
    from polaract.heap import keep_freed_memory

    keep_freed_memory()
    gc.freeze()
    gc.enable()
    run(app)


if __name__ == "__main__":
    main()
