package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A hosted Redis may hide its shards, forbid commands, or have the settings of a cache. A node
// finds that out as it starts. Warnings are worded as "cause; fix", which the doctor relies on.

const noEviction = "noeviction"

//go:embed trial.lua
var trialSource string

// survey finds out how this Redis must be used, and fails if it cannot be.
func (s *Store) survey(ctx context.Context) error {
	primaries, err := s.readClock(ctx)
	if len(primaries) == 0 {
		return withFix(err)
	}
	if err != nil {
		s.logger.Warn("a shard of the Cluster does not answer, so its sessions are unavailable; restart it, or promote its replica", "cause", err)
	}
	first := primaries[0].shard
	if s.cluster == nil {
		if s.client.ClusterInfo(ctx).Err() == nil {
			return errors.New("it is part of a Cluster, so LASTWORD_STORE must start with redis+cluster:// (rediss+cluster:// for TLS)")
		}
		err := s.client.Eval(ctx, primaryScript, []string{s.keys.byTime(), s.keys.deadlines()}).Err()
		if s.sharded = err != nil && strings.Contains(err.Error(), "CROSSSLOT"); err != nil && !s.sharded {
			return withFix(err)
		}
	}
	if s.readOnly {
		return nil
	}
	channels := []any{s.keys.channel("/trial")}
	if s.cluster != nil {
		channels = append(channels, s.keys.channel(first.key)) // The key's hash tag puts it in that slot.
	}
	refused, err := first.server.Eval(ctx, trialSource, []string{first.key}, channels...).StringSlice()
	switch {
	case err != nil:
		return withFix(err)
	case len(refused) > 0 && strings.HasSuffix(refused[0], "PUBLISH"): // Those are tried last.
		return s.noNotifications()
	case len(refused) > 0:
		return fmt.Errorf("it refuses %s in a script; allow those commands to the gateway's user", strings.Join(refused, ", "))
	}
	if err := s.checkUnsubscribe(ctx, first); err != nil {
		return err
	}
	if err := s.checkWait(ctx, first.server); err != nil {
		return err
	}
	s.warnOfDataLoss(ctx)
	return nil
}

func (s *Store) noNotifications() error {
	commands := "PUBLISH, SUBSCRIBE and UNSUBSCRIBE"
	if s.cluster != nil {
		commands += ", and SPUBLISH, SSUBSCRIBE and SUNSUBSCRIBE"
	}
	return fmt.Errorf("notifications do not arrive; the user needs to publish and subscribe on %s, with %s", s.keys.channel("*"), commands)
}

// checkUnsubscribe fails only for a plain refusal. A link would come up in spite of that, and then break
// whenever a session's last viewer left.
func (s *Store) checkUnsubscribe(ctx context.Context, first shard) error {
	commands := map[string]func(*redis.PubSub, context.Context, ...string) error{"UNSUBSCRIBE": (*redis.PubSub).Unsubscribe}
	if s.cluster != nil {
		commands["SUNSUBSCRIBE"] = (*redis.PubSub).SUnsubscribe
	}
	conn := first.server.Subscribe(ctx)
	defer func() { _ = conn.Close() }()
	for name, send := range commands {
		err := send(conn, ctx, s.keys.channel(first.key))
		if err == nil {
			_, err = conn.ReceiveTimeout(ctx, stragglerWait)
		}
		if redis.HasErrorPrefix(err, "NOPERM") || redis.HasErrorPrefix(err, "unknown command") {
			return fmt.Errorf("it refuses %s; allow that command to the gateway's user", name)
		}
	}
	return nil
}

func (s *Store) checkWait(ctx context.Context, server *redis.Client) error {
	err := server.Do(ctx, "wait", 0, 1).Err()
	if _, s.lacksWait = errors.AsType[redis.Error](err); !s.lacksWait {
		return err
	}
	if s.awaitReplicas > 0 {
		return fmt.Errorf("it refuses WAIT (%w); allow that command, or remove await_replicas", err)
	}
	s.logger.Warn("Redis refuses WAIT, so a failover can undo an erase; allow that command, or repeat recent erases after a failover")
	return nil
}

func (s *Store) warnOfDataLoss(ctx context.Context) {
	switch policy := s.checkEviction(ctx); policy {
	case noEviction:
	case "":
		s.logger.Warn("Redis does not show maxmemory-policy, and may evict sessions; check that it is noeviction")
	default:
		s.logger.Warn("Redis may evict sessions; set maxmemory-policy to noeviction", "policy", policy)
	}
	switch logs := s.settingOfEachShard(ctx, "appendonly", "Persistence", "aof_enabled"); {
	case slices.Contains(logs, "0"), slices.Contains(logs, "no"):
		s.logger.Warn("Redis keeps no append-only file, so its restart erases all since its last snapshot; " +
			"set appendonly to yes, or where a host has no such setting, keep a replica that takes over")
	case slices.Contains(logs, ""):
		s.logger.Warn("Redis does not show appendonly, and its restart may erase sessions; check that persistence is on")
	}
}

// checkEviction returns an eviction policy other than noEviction if any shard has one, or "" if it cannot
// be read. It enables the fast path of extend.go only if that policy and the topology allow it.
func (s *Store) checkEviction(ctx context.Context) (policy string) {
	for _, policy = range s.settingOfEachShard(ctx, "maxmemory-policy", "Memory", "maxmemory_policy") {
		if policy != noEviction {
			break
		}
	}
	s.mayExtend.Store(policy == noEviction && !s.sharded)
	return policy
}

// settingOfEachShard reads a field of INFO, or else the setting itself. Hosts often forbid CONFIG.
// A shard that shows neither gives "".
func (s *Store) settingOfEachShard(ctx context.Context, setting, section, field string) []string {
	values, _ := askEachShard(ctx, s, func(ctx context.Context, one shard) (string, error) {
		if value := one.server.InfoMap(ctx, strings.ToLower(section)).Item(section, field); value != "" {
			return value, nil
		}
		config, err := one.server.ConfigGet(ctx, setting).Result()
		if _, refused := errors.AsType[redis.Error](err); refused {
			return "", nil
		}
		return config[setting], err
	})
	return values
}

// TryRequest sends a request of about the given size that changes nothing, to see if Redis takes it.
func (s *Store) TryRequest(ctx context.Context, bytes int) error {
	return s.client.Eval(ctx, primaryScript, []string{s.keys.byTime()}, make([]byte, bytes)).Err()
}

// fixes has what to do about the errors of a first connection, by a part of their text.
var fixes = []struct{ sign, fix string }{
	{"WRONGPASS", "check the user and the password in LASTWORD_STORE, and percent-encode any special character in them"},
	{"NOAUTH", "give the password, as in redis://:password@host"},
	{"NOPERM", "give the user the permissions that docs/redis.md lists"},
	{"READONLY", "it is a replica, so use the primary endpoint and not a reader"},
	{"MOVED", "it is part of a Cluster, so LASTWORD_STORE must start with redis+cluster:// (rediss+cluster:// for TLS)"},
	{"cluster support disabled", "it is no Cluster, so write LASTWORD_STORE without +cluster"},
	{"near '#'", "it is older than Redis 7, which Lastword needs"},
	{"unknown authority", "name the file of its certificate authority in the parameter ca_file"},
	{"x509: certificate is valid for", "give the name on its certificate in the parameter tls_server_name"},
	{"IP SANs", "give the name on its certificate in the parameter tls_server_name"},
	{"connection refused", "LASTWORD_STORE must name a running Redis 7 or later"},
	{"", "LASTWORD_STORE must name a running Redis 7 or later, and start with rediss exactly if that uses TLS"},
}

func withFix(err error) error {
	at := slices.IndexFunc(fixes, func(f struct{ sign, fix string }) bool { return strings.Contains(err.Error(), f.sign) })
	return fmt.Errorf("%w (%s)", err, fixes[at].fix)
}
