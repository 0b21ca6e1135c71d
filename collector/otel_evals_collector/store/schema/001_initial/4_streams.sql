CREATE VIEW chunks AS SELECT * EXCLUDE (seq, key) FROM stored.chunks;
