"""The system's mouse and keyboard. pynput works them from a process outside Slicer."""

import functools
import json
import os
import subprocess
import sys

_KEYS = {"Return": "enter", "Del": "delete", "PgUp": "page_up", "PgDown": "page_down"}


def send(*action):
    """Such as ("move", x, y), ("press", "left"), ("release", "left"), ("keys", "Ctrl+Z"), ("type", "6.5")."""
    helper = _start_input_process()
    print(json.dumps(action), file=helper.stdin, flush=True)
    assert helper.stdout.readline(), "The helper has stopped. It needs: pip install '.[desktop]'"


@functools.cache
def _start_input_process():
    import slicer

    command = [os.environ["SLICER_TESTS_PYTHON"], "-I", __file__]
    environment = slicer.util.startupEnvironment()
    return subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _serve():
    from pynput import keyboard, mouse

    pointer, board = mouse.Controller(), keyboard.Controller()

    def parse_key(name):
        return name.lower() if len(name) == 1 else keyboard.Key[_KEYS.get(name, name.lower())]

    for verb, *details in map(json.loads, sys.stdin):
        if verb == "move":
            pointer.position = details
        elif verb == "type":
            board.type(*details)
        elif verb == "keys":
            *modifiers, last = map(parse_key, details[0].split("+"))
            with board.pressed(*modifiers):
                board.tap(last)
        else:
            getattr(pointer, verb)(mouse.Button[details[0]])
        print(flush=True)


if __name__ == "__main__":
    _serve()
