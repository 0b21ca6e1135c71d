import duckdb
import pytest

from otel_evals.errors import ConfigError
from otel_evals_collector.store import Store, migrations
from tests.operations.traffic import send, traces


def test_later_migrations_run_in_order_once_and_a_failed_one_leaves_nothing(
    start_collector, tmp_path, monkeypatch
):
    collector = start_collector()
    send(collector, traces([1]))
    collector.stop()
    later = [tmp_path / "998_add", tmp_path / "999_fill"]
    scripts = ["CREATE TABLE stored.later (n INT)", "INSERT INTO stored.later VALUES (1); mistake"]
    for folder, script in zip(later, scripts, strict=True):
        folder.mkdir()
        (folder / "1.sql").write_text(script)
    monkeypatch.setattr(migrations, "MIGRATIONS", migrations.MIGRATIONS + later)

    with pytest.raises(ConfigError, match="mistake"):
        Store(collector.database)
    (later[1] / "1.sql").write_text("INSERT INTO stored.later VALUES (2)")
    for _ in range(2):
        Store(collector.database).close()

    with duckdb.connect(collector.database) as con:
        assert con.sql("FROM stored.later").fetchall() == [(2,)]
        assert con.sql("SELECT span_count FROM traces").fetchall() == [(2,)]
