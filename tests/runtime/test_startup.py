"""The quick end of a process."""

import subprocess
import sys

# A cycle keeps the module alive, so Python empties it before the object in it is finalised.
PROGRAM = """
import sys, types
from tilestereo.runtime import startup

library = sys.modules["library"] = types.ModuleType("library")
exec('''
def close(): pass
class Cache:
    def __del__(self): close()
cache = Cache()
''', vars(library))
library.itself = library
if sys.argv[1] == "quickly":
    startup.exit_quickly()
else:
    import atexit, gc
    atexit.register(gc.freeze)
"""


def printed(way):
    return subprocess.run([sys.executable, "-c", PROGRAM, way], capture_output=True, check=True).stderr


def test_a_finaliser_that_has_outlived_its_module_prints_nothing():
    assert b"'NoneType' object is not callable" in printed("only frozen")
    assert printed("quickly") == b""
