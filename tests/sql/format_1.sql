-- An outbox of format 1, on SQLite. Never change this file: every release must relay it.
CREATE TABLE eventstore_outbox (
    id VARCHAR(64) NOT NULL PRIMARY KEY, transaction_id VARCHAR(64) NOT NULL, format INTEGER NOT NULL,
    created_ms BIGINT NOT NULL, size INTEGER NOT NULL, payload BLOB NOT NULL, error TEXT
);
INSERT INTO eventstore_outbox VALUES ('t1000000000', 't1', 1, 1700000000000, 369, CAST(
'{"jobs":[{"id":"job-1","ticket":{"q":"default","w":"listener","k":"events"},"body":0,"delay_ms":60000},{"id":"job-2","ticket":{"q":"default","w":"listener","k":"events"},"body":0,"failure":{"type":"KeyError","message":"m","traceback":"t"}}],"bodies":[[86,false]],"events":[[0,0,0]]}
{"specversion":"1.0","id":"event-1","source":"test","type":"test.ping","data":{"n":1}}' AS BLOB), NULL);
INSERT INTO eventstore_outbox VALUES ('t1000000001', 't1', 1, 1700000000000, 324, CAST(
'{"jobs":[{"id":"job-3","ticket":{"q":"default","w":"listener","k":"events"},"body":0}],"bodies":[[173,false]],"events":[[0,0,0],[1,0,1]],"group":true}
{"specversion":"1.0","id":"event-2","source":"test","type":"test.ping","data":{"n":2}}
{"specversion":"1.0","id":"event-3","source":"test","type":"test.ping","data":{"n":3}}' AS BLOB), NULL);
INSERT INTO eventstore_outbox VALUES ('t1000000002', 't1', 1, 1700000000000, 154, CAST(
'{"jobs":[{"id":"job-4","ticket":{"q":"default","w":"export","k":"call"},"body":0,"due_ms":99999999999999}],"bodies":[[24,false]]}
{"args":[4],"kwargs":{}}' AS BLOB), NULL);
