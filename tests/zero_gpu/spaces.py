"""Stands in for the spaces package on ZeroGPU: each call is pickled, and runs in a fork of its own."""

import functools
import multiprocessing
import os
import pickle


def GPU(duration):
    def decorate(function):
        @functools.wraps(function)
        def call(*arguments):
            forks = multiprocessing.get_context("fork")
            (ours, theirs), pickled = forks.Pipe(), pickle.dumps(arguments)

            def work():
                with open(os.environ["GPU_CALLS"], "a") as log:
                    print(os.getpid(), file=log)
                theirs.send(function(*pickle.loads(pickled)))

            fork = forks.Process(target=work, daemon=True)
            fork.start()
            theirs.close()
            try:
                return ours.recv()
            finally:
                fork.kill()
                fork.join()

        return call

    return decorate
