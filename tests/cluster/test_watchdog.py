import subprocess
import sys

import psutil

OWNER = """
import os, sys, psutil
from calibray.cluster.watchdog import watching
with watching([psutil.Process(int(sys.argv[2]))], sys.argv[1]):
    os.kill(os.getpid(), 9)
"""


def test_a_killed_owner_leaves_no_process_of_its_ray_and_harms_no_other(tmp_path):
    (scratch := tmp_path / "ours").mkdir()
    waits = [sys.executable, "-S", "-c", "input()"]
    node, orphan, stranger = (
        subprocess.Popen([*waits, *words], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
        for words in ([], [f"--temp-dir={scratch}/ray"], [f"--temp-dir={scratch}-not/ray"])
    )
    with node, orphan, stranger:
        # The watchdog inherits the pipe, so this returns when it has ended.
        subprocess.run(
            [sys.executable, "-c", OWNER, scratch, str(node.pid)], stdout=subprocess.PIPE, timeout=60
        )
        assert (node.wait(10), orphan.wait(10)) == (-9, -9)
        assert psutil.Process(stranger.pid).status() != psutil.STATUS_ZOMBIE
    assert not scratch.exists()
