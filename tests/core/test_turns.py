import resource

from radiofix.db.connections import opened
from radiofix.db.turns import turn


def test_a_turn_succeeds_though_the_disk_has_no_room_to_copy_the_log(settings):
    path, limits = settings.folder() / "radiofix.db", resource.getrlimit(resource.RLIMIT_FSIZE)
    with opened(settings) as database:
        database.execute("CREATE TABLE filler AS SELECT zeroblob(4000000) AS bytes")
        database.scrub()
        database.execute("INSERT INTO filler VALUES (zeroblob(100000))")  # in the log alone, until the file can grow
        resource.setrlimit(resource.RLIMIT_FSIZE, (size := path.stat().st_size, limits[1]))
        try:
            with turn(database, "office"):
                database.execute("DELETE FROM filler WHERE rowid = 2")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.stat().st_size == size
        assert database.execute("SELECT count(*) FROM filler").fetchone() == (1,)
