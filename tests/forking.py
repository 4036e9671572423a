"""Running a function in a forked child, which may hang."""

import multiprocessing


def in_child(function, seconds=120):
    process = multiprocessing.get_context("fork").Process(target=function, daemon=True)
    process.start()
    process.join(seconds)
    process.kill()
    return process.exitcode
