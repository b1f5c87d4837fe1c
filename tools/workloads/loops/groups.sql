-- SPDX-License-Identifier: MIT
-- Fills a table, indexes it and joins it with itself.
CREATE TABLE item AS
	SELECT value AS id, value * 7919 % 100003 AS kind FROM generate_series(1, 700000);
CREATE INDEX by_kind ON item (kind, id);
SELECT a.kind % 10, count(*), sum(b.id) FROM item a JOIN item b ON b.kind = a.id GROUP BY 1;
