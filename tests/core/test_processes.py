from types import SimpleNamespace

from radiofix.runtime import processes


def test_a_part_that_keeps_dying_waits_longer_each_time_until_it_has_run_a_while(monkeypatch, capfd):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(processes, "time", SimpleNamespace(monotonic=lambda: clock.now))
    part = processes.Running(None).start("Brief", ["keyword"], {})
    for ran_s, wait_s in ((0, 1), (0, 2), (0, 4), (500, 1)):
        dead = part.process
        dead.wait()
        clock.now += ran_s
        part.revive()
        assert f"Brief stopped. It starts again in {wait_s} s." in capfd.readouterr().err
        clock.now += wait_s - 0.5
        part.revive()
        assert part.process is dead
        clock.now += 0.5
        part.revive()
        assert part.process is not dead
    part.process.wait()
