package redisstore

import (
	"strconv"
	"strings"
)

// keyspace names everything in Redis. A session's keys share one hash tag.
type keyspace struct {
	prefix string
	// channelStem includes the database, which Redis's channels otherwise ignore.
	channelStem string
}

func newKeyspace(prefix string, database int) keyspace {
	return keyspace{prefix: prefix, channelStem: prefix + ":" + strconv.Itoa(database) + "|"}
}

// The indexes of a session's keys in the scripts' KEYS.
const (
	noKey = iota
	metaKey
	tailKey
	keysKey
	recordsKey
	firstLaneKey
	_
	// namesKey is byName, or in a Cluster the slot's names. Only outside one is there a timesKey.
	namesKey
	timesKey
)

// keySuffixes has the last character of each key's name, in order from metaKey.
const keySuffixes = "mtkr01"

func (k keyspace) appendKey(dst []byte, session string, place int) []byte {
	dst = append(append(append(dst, k.prefix...), ":{"...), session...)
	return append(dst, '}', ':', keySuffixes[place-metaKey])
}

func (k keyspace) session(id string) []string {
	var name [128]byte
	keys := make([]string, len(keySuffixes))
	for i := range keys {
		keys[i] = string(k.appendKey(name[:0], id, metaKey+i))
	}
	return keys
}

func (k keyspace) byTime() string    { return k.prefix + ":{/directory}:time" }
func (k keyspace) byName() string    { return k.prefix + ":{/directory}:name" }
func (k keyspace) expiries() string  { return k.prefix + ":{/directory}:expiry" }
func (k keyspace) deadlines() string { return k.prefix + ":{/deadlines}" }
func (k keyspace) values() string    { return k.prefix + ":{/values}" }

func (k keyspace) announcements(name string) string { return k.prefix + ":{" + name + "}" }

// slotNames is the set of the sessions in one slot of a Cluster, and is in that slot itself.
func (k keyspace) slotNames(slot int) string { return k.prefix + ":{" + slotTags()[slot] + "}:names" }

// scratch is a key that holds nothing, in the slot of a hash tag.
func (k keyspace) scratch(tag string) string { return k.prefix + ":{" + tag + "}:scratch" }

func (k keyspace) channel(topic string) string { return k.channelStem + topic }
func (k keyspace) topic(channel string) string { return strings.TrimPrefix(channel, k.channelStem) }

// shardChannel is a topic's channel for sharded pub/sub. A session's is in the slot of its keys.
func (k keyspace) shardChannel(topic string) string { return k.channelStem + "{" + topic + "}" }
func (k keyspace) shardTopic(channel string) string { return strings.Trim(k.topic(channel), "{}") }
