"""The process behind `MockDevice`. It reports in JSON lines, and ends when its input closes."""

import dataclasses
import json
import os
import sys
import threading
from contextlib import redirect_stdout, suppress

from sim2wire.envs.mock_robot.serve import mock
from sim2wire.spec.errors import InputError, Sim2WireError
from sim2wire.spec.interrupts import StopRequest


def main() -> None:
    stop = StopRequest()

    def send(**message: object) -> None:
        with suppress(BrokenPipeError):
            print(json.dumps(message), file=sys.__stdout__, flush=True)

    def stop_with_the_parent() -> None:
        os.read(0, 1)
        stop.request()

    threading.Thread(target=stop_with_the_parent, daemon=True).start()
    try:
        with redirect_stdout(sys.stderr):  # An environment may print.
            with os.fdopen(int(sys.argv[1])) as file:
                options = json.load(file)
            report = mock(**options, stop=stop, on_ready=lambda port: send(port=port))
    except Sim2WireError as error:
        send(error=str(error), bad_input=isinstance(error, InputError))
    else:
        send(**dataclasses.asdict(report))


if __name__ == "__main__":
    main()
