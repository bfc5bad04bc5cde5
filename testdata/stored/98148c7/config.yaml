# Written as docs/settings.md describes it.
redis: redis://127.0.0.1:23981/2
password-file: redis.password
prefix: "stored00:"
connect-timeout: 30s
allow-eviction: no
quorum: false
