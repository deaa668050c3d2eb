# Every Lastword setting, at its default. Copy this file, keep the lines that you
# change, and run `lastword serve --config FILE`.
#
# The environment overrides the file, and flags override both: write_timeout is
# also LASTWORD_WRITE_TIMEOUT and --write-timeout. In a variable or a flag, a list
# is written with commas. Sizes take B, KiB, MiB or GiB; times take ms, s, m, h, d, w or y.
# docs/glossary.md defines the terms used here.

# ---- Process

# The address to serve on. Use 0.0.0.0:8080 to be reached from other machines.
# With port 0 the system picks a port, and the log names it.
listen: 127.0.0.1:8080

# A second address for /metrics, the probes and /debug/pprof/. With it, /metrics is
# no longer served on listen. None of them needs a credential.
private_listen: ""

# The path under which a proxy serves the gateway, such as /realtime. The proxy may
# pass it on or strip it.
path_prefix: ""

# The addresses and networks of proxies whose X-Forwarded-For is trusted. For
# example 127.0.0.1 and 10.0.0.0/8.
trusted_proxies: []

# The least severe level that is logged: debug, info, warn or error.
log_level: info

# The form of the log on standard error: text or json.
log_format: text

# How long a node goes on serving after SIGTERM while /readyz fails. Set it above
# the time that your load balancer takes to notice.
drain_delay: 0s

# The longest time over which a stopping node spreads the closing of its
# connections. It allows 5 ms for each connection, and never more than half of
# shutdown_timeout in all.
drain_window: 5s

# How long sockets, dispatches and requests have to end, after drain_delay.
shutdown_timeout: 10s

# ---- Store

# A Redis or PostgreSQL URL, or empty for the embedded store. The embedded store
# serves one node from data_dir. Any number of nodes can share one Redis:
# redis://user:password@host:6379/0, or rediss:// for TLS. docs/redis.md has the
# forms for Sentinel and Cluster, and the parameter that awaits replicas. They
# can also share one PostgreSQL: postgres://user:password@host:5432/database,
# as docs/postgresql.md describes.
store: ""

# A PostgreSQL URL for receiving notifications. Set it if store goes through
# PgBouncer or another pooler in transaction mode, which cannot deliver them. It
# must reach the same database directly. Each node opens one connection there.
store_listen: ""

# The start of every Redis key and channel, or the name of the PostgreSQL schema.
# Deployments that share a Redis or a database need different prefixes.
key_prefix: lastword

# Closes the store, for good, to releases that store an older format. Set it to 2
# once an upgrade is over: rotations then stop naming their subjects. A store that
# this release created needs no setting.
min_format: 0

# The folder of the embedded store and the generated secrets. Empty means
# ~/.local/share/lastword (or $XDG_DATA_HOME/lastword) on Linux, and
# ~/Library/Application Support/lastword on macOS.
data_dir: ""

# ---- Credentials

# Keys that may do everything, of 32 bytes or more each. List two while you
# replace one. With the embedded store, an empty list means the key generated in
# data_dir/api_key. With a store URL it is required.
api_keys: []

# Secrets that verify HS256 tokens, of 32 bytes or more each. The first also
# signs the tokens that the gateway mints, and turn tokens. With the embedded store,
# an empty list means the secret generated in data_dir/jwt_secret. With a store URL it is
# required.
jwt_secrets: []

# A PEM file of public keys that verify RSA, ECDSA and EdDSA tokens. It may
# hold several keys or certificates. Needs jwt_issuer and jwt_audience.
jwt_public_key_file: ""

# An identity provider's JWKS URL, for the same kinds of token. It is fetched at
# start, every five minutes, and when a token names a new key. Needs jwt_issuer
# and jwt_audience.
jwks_url: ""

# The `iss` that tokens must have. Where a public key or JWKS is configured,
# HS256 tokens may leave out `iss` and `aud`.
jwt_issuer: ""

# The `aud` that tokens must have.
jwt_audience: ""

# A claim that may hold jwt_audience in the place of `aud`, such as azp or
# client_id. It is for a provider whose tokens do not name your app in `aud`.
jwt_audience_claim: ""

# The claim that holds the gateway's scopes, such as lastword.scope. With it, an
# identity provider's own `scope` is ignored, and a token of the provider's that
# lacks the claim may read and send.
jwt_scope_claim: ""

# A claim that names a token's device in the place of `sid`, such as session_id.
jwt_sid_claim: ""

# How much earlier than the truth the identity provider sets `iat`. Without it,
# that provider's new tokens are refused for so long after a rotation.
jwt_iat_backdate: 0s

# A template that builds the `sessions` claim for tokens that lack it. It is filled
# in from the token's other claims, as in "{org_id}:{sub}:*" (keep the quotes). The
# AI SDK and AG-UI routes then put that prefix before each chat id.
grant_template: ""

# The lifetime of a minted token, unless the request gives ttl_ms.
token_ttl: 1h

# How long open subscriptions continue after their token is rotated. A request to
# rotate can override it with grace_ms.
rotation_grace: 30s

# The origins of web apps that may connect, besides the gateway's own. For
# example https://app.example.com. The list covers WebSockets and CORS.
allowed_origins: []

# ---- Connections

# The most bytes that are queued for one connection. A viewer that falls further
# behind is paused, and then caught up from the log.
budget: 1MiB

# How long a connection stays quiet before it is sent a heartbeat. Keep it under
# the idle timeout of every proxy on the way.
heartbeat: 15s

# How long a client may read nothing and answer no ping before it is closed.
write_timeout: 60s

# How long a new socket has to send its `auth` frame.
auth_timeout: 10s

# How long a request body may stall, unless it is a stream of JSON lines. A large
# body, frame or line may also fall only this far behind a pace of 4 KiB a second.
body_timeout: 30s

# How long a streamed delta may wait for the next ones, so that they share a commit. It
# saves most of the CPU that an answer costs. The first delta after a pause, and every
# other event, goes at once. At most 1s, and 0s turns it off.
delta_window: 60ms

# ---- Retention

# How much each session keeps of deltas and other ordinary events. That is every
# event not covered by retain_owed_bytes. The oldest go first, and viewers that
# missed them get a `gap` frame.
retain_bytes: 64MiB

# How much each session keeps of results, messages and other owed events. Those are
# tool results, job outcomes, whole messages, notices, and the events of turns and
# approvals. They have their own allowance so that deltas cannot push them out.
retain_owed_bytes: 64MiB

# How long a session is kept after its last write: a time such as 30d, or forever.
session_ttl: 168h

# How long the sessions under a prefix are kept, in place of session_ttl. The longest
# prefix wins, and each "*:" stands for one part of an id. For example:
#   retention:
#     "acme:": forever
#     "*:drafts:": 12h
retention: {}

# Confirms that session_ttl and retention are meant to be shorter than before, and
# deletes the sessions that they no longer keep. Set it for one start only.
shorten_retention: false

# How long a session is idle before it sheds its deltas, whose text its conversation
# has. It takes a time for all sessions, or times by prefix as retention does.
shed_after: {}

# The largest event that is delivered whole. A larger one is delivered as a stub
# whose `ref` leads to all of it, and a larger delta is split.
inline_bytes: 256KiB

# ---- Agents

# The backend that viewers' commands are posted to while no agent holds the
# session's lease. Empty means that agents read commands by subscribing.
agent_url: ""

# The protocol of the backend at agent_url: lastword, ai-sdk or ag-ui. With the last
# two, the backend is an app's own chat route, and gets that framework's requests.
agent_format: lastword

# Other backends, chosen by the prefix of a session's id. The longest prefix wins,
# and each "*:" at its start stands for one colon-separated part of an id. For example:
#   agents:
#     "support:": {url: "http://support/run"}
#     "*:research-": {url: "http://research/api/chat", format: ai-sdk}
agents: {}

# The viewer's headers that are passed on to the backend, such as Cookie. They are
# never stored or logged.
agent_forward_headers: []

# The parameters of a chat request's URL that are passed on in the same way.
agent_forward_query: []

# The headers of a route's response that are passed back to the viewer.
agent_response_headers: []

# How much of the conversation a native dispatch has in `messages`.
agent_messages_bytes: 1MiB

# What to do with a framework's chat request while an answer runs, unless its
# header Lastword-On-Busy says: reject, queue, interrupt or steer.
on_busy: reject

# The header that has the chat's id, for a chat request whose body does not.
chat_id_header: X-Session-ID

# Where a signed webhook is posted, at least once for each of webhook_events.
webhook_url: ""

# What the webhook is told of: turn.ended, approval.requested or job.ended. Each says
# whether somebody was watching.
webhook_events: [turn.ended]

# Whether a turn.ended carries the turn's answer as a message.
webhook_message: false

# Secrets that sign dispatches and webhooks, by the Standard Webhooks scheme. Each is whsec_
# and base64, or else plain text of 24 bytes or more. Each request is signed
# with all of them, so list two while you replace one. With an empty list, a secret is
# generated and kept in the store, and `lastword webhook-secret` prints it.
webhook_secrets: []

# How long the backend has to send its response headers.
agent_header_timeout: 30s

# How long the backend's stream may send nothing before it counts as broken. A
# blank line or an SSE comment keeps it alive.
agent_idle_timeout: 10m

# How long one stream may run before its turn fails.
agent_stream_limit: 1h

# How long a lease lasts without renewal, unless its request names a time.
lease_ttl: 15s

# How long a turn waits for a successor after its agent's lease has lapsed.
recovery_window: 60s

# How long an agent has to end a cancelled turn before the gateway does.
cancel_timeout: 10s

# Cancels a turn once no page, visible or hidden, has had its session open for this long.
# Time spent waiting for an approval does not count. With 0s every answer runs to its end.
cancel_unwatched_after: 0s

# ---- Healing

# The wait before the one retry that follows an expired provider token.
heal_wait: 5s

# Replacements for heal_wait, by provider. A wait longer than heal_wait is announced
# to the user. The tokens of codex (models cx/...) take a minute or two to rotate.
heal_waits:
  codex: 75s

# The waits before the retries that follow transient errors, one for each retry.
retry_waits: [5s, 15s, 45s, 90s, 180s]

# The extra wait when a provider's error says when to try again.
retry_margin: 5s

# The longest wait that a provider's error may ask for. A longer one fails the turn
# at once.
max_retry_wait: 1h

# ---- Limits

# The memory for request bodies, and for answers that are being built or written.
# One subject may use a quarter of it. 0 is a quarter of what the process may use,
# up to 512MiB.
memory_budget: 0

# How many turns a node may have its backends running at once. The rest wait. 0 is
# a quarter of the limit on open files.
max_agent_calls: 0

# The most that one session's conversation holds. Past it a viewer's request is
# refused, and an answer pushes the oldest exchanges out.
max_conversation_bytes: 256MiB

# The largest event that is accepted.
max_event_bytes: 32MiB

# The largest request body, unless it is a stream of JSON lines.
max_body_bytes: 64MiB

# The largest WebSocket frame that a client may send, and the largest message.
max_frame_bytes: 4MiB

# The deepest nesting of objects and arrays in an event.
max_json_depth: 128

# The most subscriptions on one socket.
max_subscriptions: 1000

# The most connections that one subject holds on one node.
max_sockets_per_subject: 10000

# The most commands (send, cancel, approve) a second from one subject on one node.
max_commands_per_second: 100

# How much the requests of one subject without the scope publish may add to the
# store in an hour, across nodes. 0 is no limit.
max_subject_bytes_per_hour: 256MiB

# How much a tenant's administrator may keep in the store as seals, and as much
# again as rotations, across nodes. 0 is no limit.
max_admin_bytes: 128MiB

# Limits for the sessions under a prefix, across nodes. Each "*:" stands for one part
# of an id, and each value of it is counted apart. For example:
#   quotas:
#     "*:": {bytes: 10GiB, sessions: 100000, open_turns: 200}
#     "*:*:": {open_turns: 5, messages_per_minute: 60}
#     "acme:": {bytes: 100GiB}
quotas: {}

# The most jobs that are pending in one session.
max_pending_jobs: 10000

# How many retry keys (Idempotency-Key) each session remembers. The least recently
# used is forgotten first.
max_retry_keys: 1024

# ---- Commands that call a gateway, such as publish and tail

# The gateway to call, by default the one that listens on this machine.
url: ""

# The API key or token for calls to the gateway. The default is the first of
# api_keys, or else, for a gateway on this machine, the generated key.
api_key: ""
