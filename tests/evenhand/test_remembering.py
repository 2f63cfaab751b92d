"""What a workspace keeps of its answers, and who waits for whom."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from evenhand.storage.workspace import Workspace


def test_a_slow_question_is_answered_once_and_holds_up_no_other(tmp_path):
    workspace, began, may_end = Workspace(tmp_path), Event(), Event()

    def slowly():
        began.set()
        may_end.wait()
        return object()

    with ThreadPoolExecutor(3) as pool:
        try:
            first, second = (pool.submit(workspace.remembered, "slow", 1, slowly) for _ in range(2))
            began.wait()
            assert pool.submit(workspace.remembered, "quick", 1, lambda: "answered").result(30) == "answered"
        finally:
            may_end.set()
    assert first.result() is second.result()
    assert workspace.remembered("slow", 2, lambda: "afresh") == "afresh"
