"""Run CLIPS for rules.py, in an environment of its own: clipspy has no build for Python 3.15.

    python benchmarks/clips_runner.py DIRECTORY

Reads DIRECTORY/constructs.json and DIRECTORY/facts, writes DIRECTORY/fired, and prints the seconds
taken, without start-up and teardown.
"""

import json
import sys
import time
from pathlib import Path

import clips

if __name__ == "__main__":
    directory = Path(sys.argv[1])
    start = time.perf_counter()
    environment = clips.Environment()
    for router in environment.routers():
        router.deactivate()  # Otherwise each printed word is passed to Python first.
    for construct in json.loads((directory / "constructs.json").read_text()):
        environment.build(construct)
    environment.load_facts(str(directory / "facts"))
    environment.eval(f'(open "{directory / "fired"}" fired "w")')
    environment.run()
    environment.eval("(close fired)")
    print(time.perf_counter() - start)
