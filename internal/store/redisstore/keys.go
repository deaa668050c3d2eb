package redisstore

import "strconv"

// keyspace names everything in Redis. A session's keys share one hash tag.
type keyspace struct {
	prefix   string
	database int
}

// The places of a session's keys in the scripts' KEYS.
const (
	noKey = iota
	metaKey
	tailKey
	keysKey
	recordsKey
	firstLaneKey
)

func (k keyspace) session(id string) []string {
	stem := k.prefix + ":{" + id + "}:"
	return []string{stem + "m", stem + "t", stem + "k", stem + "r", stem + "0", stem + "1"}
}

func (k keyspace) byTime() string    { return k.prefix + ":{/directory}:time" }
func (k keyspace) byName() string    { return k.prefix + ":{/directory}:name" }
func (k keyspace) deadlines() string { return k.prefix + ":{/deadlines}" }
func (k keyspace) values() string    { return k.prefix + ":{/values}" }

// channel includes the database, which Redis's channels otherwise ignore.
func (k keyspace) channel(topic string) string {
	return k.prefix + ":" + strconv.Itoa(k.database) + "|" + topic
}
