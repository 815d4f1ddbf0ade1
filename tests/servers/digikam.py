"""What the real digiKam shows of a folder: it scans under a virtual screen, and its database is read."""

import os
import signal
import sqlite3
import subprocess
import time
from collections import defaultdict
from contextlib import closing, suppress

import psutil

SETTINGS = """\
[General Settings]
Version={version}
Show Splash=false
Scan At Start=true
[Album Settings]
Album Path={photos}
[Database Settings]
Database Type=QSQLITE
Database Name={home}/
Database Name Face={home}/
Database Name Similarity={home}/
Database Name Thumbnails={home}/
[System]
disableFaceEngine=true
[Metadata Settings]
Use XMP Sidecar For Reading=true
"""
TABLES = ("ImageInformation", "ImageMetadata", "ImagePositions", "ImageComments", "ImageCopyright")
TABLES += ("ImageProperties", "ImageTagProperties", "ImageTags")


class DigiKam:
    """With a `home` of its own, and `photos` as its one collection."""

    def __init__(self, photos, home):
        self.home, self.path = home, home / "digikam4.db"
        (home / ".config").mkdir(parents=True)
        query = ["dpkg-query", "-Wf", "${source:Upstream-Version}", "digikam"]
        version = subprocess.check_output(query, text=True)
        (home / ".config/digikamrc").write_text(SETTINGS.format(version=version, home=home, photos=photos))
        self.path.touch()
        self._run_until("Locale")  # It has made its tables, and asks for a collection.
        with closing(sqlite3.connect(self.path)) as database, database:
            place = f"volumeid:?path={photos}"
            database.execute("insert into AlbumRoots values (1, 'photos', 0, 1, ?, '/')", [place])
        self._blank = self.path.read_bytes()

    def scan(self):
        """By photo: each row that a new database holds of it, as its table's name and its values."""
        self.path.write_bytes(self._blank)
        self._run_until("Scanned")
        with closing(sqlite3.connect(self.path)) as database:
            return _shown(database)

    def _run_until(self, setting):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.home), "LANG": "C.UTF-8", "TZ": "UTC"}
        environment |= {"QTWEBENGINE_DISABLE_SANDBOX": "1"}
        log, deadline = self.home / "log", time.monotonic() + 35
        with log.open("w") as said:
            command = ["xvfb-run", "--auto-servernum", "digikam"]
            program = subprocess.Popen(command, env=environment, stderr=said, start_new_session=True)
        try:
            while not self._has(setting):
                assert time.monotonic() < deadline and program.poll() is None, log.read_text()[-2000:]
                time.sleep(0.2)
        finally:
            started = [psutil.Process(program.pid), *psutil.Process(program.pid).children(recursive=True)]
            os.killpg(program.pid, signal.SIGTERM)
            psutil.wait_procs(started, timeout=5)

    def _has(self, setting):
        with suppress(sqlite3.Error), closing(sqlite3.connect(self.path)) as database:
            return bool(database.execute("select 1 from Settings where keyword = ?", [setting]).fetchall())
        return False


def _shown(database):
    database.row_factory = sqlite3.Row
    tags = {row["id"]: row for row in database.execute("select id, pid, name from Tags")}

    def path(tag):
        return (*path(tags[tag]["pid"]), tags[tag]["name"]) if tag else ()

    query = "select Images.id, relativePath || '/' || name from Images join Albums on album = Albums.id"
    names, shown = {id: name.lstrip("/") for id, name in database.execute(query)}, defaultdict(set)
    for table in TABLES:
        for row in map(dict, database.execute(f"select * from {table}")):
            row.pop("id", None)
            name = names[row.pop("imageid")]
            shown[name].add((table, *(path(v) if key == "tagid" else v for key, v in row.items())))
    return shown
