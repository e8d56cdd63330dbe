import gc
import threading
import time
import weakref

import numba
import numpy as np
import pytest
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QApplication, QLabel

from napari_treecut.gui.worker import COMPILING, TaskBar, is_compiling


@pytest.fixture
def bar(qtbot):
    qtbot.addWidget(bar := TaskBar())
    return bar


class Endless:
    """Work that reports progress until it is cancelled."""

    def __init__(self):
        self.ended = threading.Event()

    def __call__(self, progress):
        try:
            for _ in range(3000):
                progress(0.5)
                time.sleep(0.005)
        finally:
            self.ended.set()


def test_work_runs_off_the_main_thread_and_is_delivered_on_it(bar, wait):
    threads = []
    bar.start(
        lambda _: threading.current_thread(),
        lambda worker: threads.extend([worker, threading.current_thread()]),
    )
    wait(bar)
    assert [thread is threading.main_thread() for thread in threads] == [False, True]


def test_cancel_does_not_wait_for_work_that_cannot_be_stopped(bar, qtbot):
    release, results = threading.Event(), []
    bar.start(lambda _: release.wait(10), results.append)
    bar.cancel_button.click()
    assert (bar.busy, bar.message) == (False, "Cancelled.")
    release.set()
    qtbot.wait(60)
    assert results == []


def test_a_newer_job_cancels_the_older(bar, wait):
    older, results = Endless(), []
    bar.start(older, results.append)
    bar.start(lambda _: "newer", results.append)
    wait(bar)
    assert older.ended.wait(5)
    assert results == ["newer"]


def test_a_job_that_is_no_longer_wanted_ends(bar, wait):
    bar.start(work := Endless(), pytest.fail, wanted=lambda: False)
    wait(bar)
    assert work.ended.wait(5)


def test_deleting_the_bar_ends_its_job(qapp):
    bar = TaskBar()
    bar.start(work := Endless(), pytest.fail)
    bar.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert work.ended.wait(5)


def test_dropping_the_bar_ends_its_job(qapp):
    bar = TaskBar()
    bar.start(work := Endless(), pytest.fail)
    del bar
    gc.collect()
    assert work.ended.wait(5)


def test_closing_the_dock_ends_the_job_but_hiding_it_does_not(viewer, qtbot, wait):
    dock = viewer.window.add_dock_widget(bar := TaskBar())
    bar.start(work := Endless(), pytest.fail)
    dock.hide()
    qtbot.wait(60)
    assert bar.busy
    viewer.window.remove_dock_widget(dock)
    wait(bar)
    assert work.ended.wait(5)


def test_a_refusal_is_shown_as_plain_text(bar, wait):
    def refuse(_):
        raise ValueError("<b>no</b>")

    bar.start(refuse, pytest.fail)
    wait(bar)
    assert bar.message == "<b>no</b>"
    assert bar.findChild(QLabel).textFormat() == Qt.TextFormat.PlainText


def test_a_fault_is_raised_on_the_main_thread(bar, wait, qtbot):
    with qtbot.captureExceptions() as caught:
        bar.start(lambda _: {}["key"], pytest.fail)
        wait(bar)
    assert [kind for kind, *_ in caught] == [KeyError]


def test_the_bar_keeps_no_result(bar, wait):
    results = []
    bar.start(lambda _: np.zeros(3), lambda array: results.append(weakref.ref(array)))
    wait(bar)
    assert results[0]() is None


def test_the_bar_says_why_compiling_is_slow(bar, qtbot, wait):
    release = threading.Event()

    def held():
        raise NotImplementedError

    @numba.extending.overload(held)
    def _():
        release.wait(10)
        return lambda: 1

    bar.start(lambda _: numba.njit(lambda: held())(), lambda _: None, "Working")
    qtbot.waitUntil(lambda: bar.message == COMPILING, timeout=10_000)
    release.set()
    wait(bar)
    assert not is_compiling()
