"""The disk cache of cubins."""

import os
import subprocess
import sys

import pytest

import lanewise as lw


def cubin(value=1, target="cuda:sm_75"):
    Y = lw.compute((4,), lambda i: i + value)
    return lw.build(Y, [Y], target=target).binary


def entries(cache):
    """Each entry's inode, which changes when it is written again."""
    return {path: path.stat().st_ino for path in (cache / "code").rglob("*.lanewise-code")}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("LANEWISE_CACHE_MB")
    return tmp_path


def test_code_is_kept_by_its_source_and_architecture(cache):
    first = cubin()
    before = entries(cache)
    assert cubin() == first and entries(cache) == before and len(before) == 1
    assert len({first, cubin(value=2), cubin(target="cuda:sm_80")}) == len(entries(cache)) == 3


def test_a_damaged_or_foreign_entry_is_compiled_again(cache):
    cubin(value=2)
    (foreign,) = entries(cache)
    good = cubin()
    (path,) = entries(cache).keys() - {foreign}
    entry = path.read_bytes()
    for damaged in [b"", entry[:-1], entry[:-1] + bytes([entry[-1] ^ 1]), foreign.read_bytes()]:
        path.write_bytes(damaged)
        assert cubin() == good and path.read_bytes() == entry


def test_a_use_renews_an_entry_and_the_oldest_make_room(cache, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_MB", "1")
    cubin()
    (entry,) = entries(cache)
    os.utime(entry, (0, 0))
    cubin()
    assert entry.stat().st_mtime > 0
    entry.unlink()
    # Each of the 16 folders may hold 64 KiB.
    names = ["notes.txt", ".killed.lanewise-part", "old.lanewise-code", "newer.lanewise-code"]
    for time, name in enumerate(names):
        entry.with_name(name).write_bytes(bytes(40_000))
        os.utime(entry.with_name(name), (time, time))
    cubin()
    assert set(os.listdir(entry.parent)) == {"notes.txt", "newer.lanewise-code", entry.name}


def test_the_cache_can_be_moved_or_switched_off(cache, monkeypatch):
    monkeypatch.setenv("LANEWISE_CACHE_MB", "0")
    good = cubin()
    assert not os.listdir(cache)
    monkeypatch.setenv("LANEWISE_CACHE_MB", "plenty")
    with pytest.raises(lw.ArgumentError, match="LANEWISE_CACHE_MB"):
        cubin()
    monkeypatch.delenv("LANEWISE_CACHE_MB")
    (cache / "file").touch()
    monkeypatch.setenv("LANEWISE_CACHE_DIR", str(cache / "file"))
    assert cubin() == good
    monkeypatch.delenv("LANEWISE_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    assert cubin() == good and len(entries(cache / "lanewise")) == 1


def test_processes_share_the_cache_while_some_are_killed(cache):
    code = """
import sys, zlib, lanewise as lw
for value in range(1, 4):
    Y = lw.compute((4,), lambda i: i + value)
    print(zlib.crc32(lw.build(Y, [Y], target="cuda:sm_75").binary), flush=True)
"""
    command = [sys.executable, "-c", code]
    victim, *others = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    first = victim.stdout.readline()
    victim.kill()
    victim.communicate()
    (answer,) = {process.communicate()[0] for process in others}
    assert answer.startswith(first) and len(set(answer.split())) == 3
    before = entries(cache)
    assert len({cubin(value) for value in range(1, 4)}) == 3
    assert entries(cache) == before and len(before) == 3
