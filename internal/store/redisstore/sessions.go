package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"strconv"
	"strings"

	"github.com/lastword-gateway/lastword/internal/store"
)

var (
	//go:embed read.lua
	readSource string
	readScript = newScript(readSource, false)

	//go:embed commit.lua
	commitSource string
	// With a shebang, a Redis that is out of memory refuses the script before its first
	// write. An erase is allowed even then, since it frees memory.
	commitScript = newScript("#!lua\n"+indexSource+commitSource, true)
	eraseScript  = newScript("#!lua flags=allow-oom\n"+indexSource+commitSource, true)
)

// Read implements store.Sessions.
func (s *Store) Read(ctx context.Context, query store.Query) (store.Snapshot, error) {
	c := readScript.on(s.keys.session(query.Session)...).
		with(flag(query.State, "s")+flag(query.Tail, "t")+flag(query.Keys, "k")+flag(query.Expiry, "x"), query.From, query.BlockBytes, query.MaxState)
	for _, name := range query.Records {
		c.with(name)
	}
	result, err := s.do(ctx, c)
	if err != nil {
		return store.Snapshot{}, err
	}
	snapshot := store.Snapshot{Records: make([][]byte, len(query.Records))}
	items, _ := result.([]any)
	if len(items) == 1 {
		s.logger.Warn("Redis evicted part of a session, which now counts as lost", "session", query.Session)
	}
	if len(items) <= 1 {
		return snapshot, nil
	}

	in := reply{items: items}
	snapshot.Version = store.Version(in.text())
	snapshot.Head, snapshot.HotState, snapshot.StateLeftOut = in.bytes(), in.bytes(), in.number() == 1
	snapshot.State, snapshot.Tail, snapshot.Keys = in.bytes(), in.bytes(), in.bytes()
	if left := in.number(); query.Expiry {
		snapshot.Expires = s.expiryFrom(left)
	}
	for i := range snapshot.Records {
		snapshot.Records[i] = in.bytes()
	}
	for lane := range store.Lanes {
		snapshot.More[lane] = in.number() == 1
		for range in.number() {
			last, err := strconv.ParseUint(strings.TrimSuffix(in.text(), "-0"), 10, 64)
			if err != nil {
				return store.Snapshot{}, errors.New("a lane in Redis holds an entry that Lastword did not write")
			}
			snapshot.Blocks[lane] = append(snapshot.Blocks[lane], store.Block{Last: last, Data: in.bytes()})
		}
	}
	return snapshot, nil
}

// Commit implements store.Sessions.
func (s *Store) Commit(ctx context.Context, commit *store.Commit) (store.Version, error) {
	return s.commitAs(ctx, commit, s.versions.Next())
}

func (s *Store) commitAs(ctx context.Context, commit *store.Commit, version store.Version) (store.Version, error) {
	var applied any
	var err error
	if s.sharded {
		applied, err = s.commitBetweenDeadlines(ctx, commit, version)
	} else {
		applied, err = s.do(ctx, s.commitOperation(commit, version, true))
	}
	switch {
	case err != nil:
		return "", err
	case !isApplied(applied):
		return "", store.ErrConflict
	}
	if command, rest := s.expiryEntry(commit); s.sharded && command != "" {
		key := s.keys.expiries()
		ctx, cancel := ctx, func() {}
		if !commit.Erase { // An entry that is not added only delays the sweep.
			ctx, cancel = context.WithTimeout(ctx, stragglerWait)
		}
		defer cancel()
		_, err := s.do(ctx, (&operation{key: key, args: []any{command, key}, writes: true, erases: commit.Erase}).with(rest...))
		if err != nil && commit.Erase {
			return "", err
		}
	}
	if s.sharded && commit.Erase {
		if err := errors.Join(s.eraseActivity(ctx, commit.Session), s.unlist(ctx, commit.Session)); err != nil {
			return "", err
		}
	}
	if s.sharded {
		s.fileCommitted(ctx, commit)
	}
	if commit.Head == nil {
		return "", nil
	}
	return version, nil
}

// isApplied reads commit.lua's reply.
func isApplied(reply any) bool { return reply == int64(1) || reply == int64(2) }

func (s *Store) commitOperation(commit *store.Commit, version store.Version, withDeadlines bool) *operation {
	script := commitScript
	if commit.Erases() {
		script = eraseScript
	}
	expiry := s.expiryOf(commit)
	keys := s.keysWithDirectory(commit.Session)
	expiryCommand, expiryArguments := s.expiryEntry(commit)
	expiriesKey := noKey
	if expiryCommand != "" && !s.sharded {
		keys = append(keys, s.keys.expiries())
		expiriesKey = len(keys)
	}
	if withDeadlines {
		keys = append(keys, s.keys.deadlines())
	}
	c := script.on(keys...).with(
		string(commit.Prev), string(version), flag(commit.Erase, "e")+flag(commit.ReserveRetry, "i"),
		expiry.now, expiry.ttl,
		commit.Head, commit.HotState, commit.Tail.Append, commit.Keys.Append, expiry.renewBefore, expiry.others)
	write := c.write
	s.writeEntries(commit, write)
	if expiriesKey != noKey {
		write(expiryCommand, expiriesKey, expiryArguments...)
	}
	if commit.State != nil {
		write("HSET", metaKey, "s", commit.State)
	}
	if commit.Tail.Clear {
		write("DEL", tailKey)
	}
	if commit.Keys.Clear {
		write("DEL", keysKey)
	}
	for name, value := range commit.Records {
		if value == nil {
			write("HDEL", recordsKey, name)
		} else {
			write("HSET", recordsKey, name, value)
		}
	}
	for lane := range store.Lanes {
		if through := commit.Trim[lane]; through > 0 {
			write("XTRIM", firstLaneKey+lane, "MINID", through+1)
		}
		var replaced []any
		for _, block := range commit.Replace[lane] {
			replaced = append(replaced, blockID(block), block.Data)
		}
		if replaced != nil {
			write("replace", firstLaneKey+lane, replaced...)
		}
		for _, block := range commit.Blocks[lane] {
			write("XADD", firstLaneKey+lane, blockID(block), "d", block.Data)
		}
	}
	// Outside a Cluster, deadlines are written by the same script. In a failover, two
	// separate commands could reach different primaries, and the deadline would be lost.
	if withDeadlines {
		if !commit.Due.IsZero() {
			write("ZADD", len(keys), commit.Due.UnixMilli(), deadlineMember(store.Deadline{Session: commit.Session, Tag: string(version)}))
		}
		for _, fired := range commit.Fired {
			write("ZREM", len(keys), deadlineMember(fired))
		}
	}
	s.writeNotifications(commit, write)
	if c.erases = commit.Erases(); s.sharded {
		c.activity, c.staysInShard = appendActivity(nil, commit), s.staysInShard(commit)
	}
	return c
}

// write adds one of the further writes to a call of commit.lua.
func (c *operation) write(command string, key int, rest ...any) {
	c.with(len(rest), command, key).with(rest...)
}

// blockID is a block's id in its lane's stream.
func blockID(block store.Block) string { return strconv.FormatUint(block.Last, 10) + "-0" }

func flag(set bool, letter string) string {
	if set {
		return letter
	}
	return ""
}

// reply reads a script's results in order.
type reply struct{ items []any }

func (r *reply) next() any {
	item := r.items[0]
	r.items = r.items[1:]
	return item
}

func (r *reply) text() string {
	text, _ := r.next().(string)
	return text
}

func (r *reply) number() int64 {
	number, _ := r.next().(int64)
	return number
}

func (r *reply) bytes() []byte {
	if text := r.text(); text != "" {
		return []byte(text)
	}
	return nil
}
