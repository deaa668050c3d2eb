package eventlog

import (
	"time"

	"github.com/lastword-gateway/lastword/internal/encoding/wire"
)

// notificationFormat is apart from Format, so that nodes of different builds go on reading
// each other's notifications.
const notificationFormat = 1

// maxNotificationBytes keeps one commit from filling a subscriber's buffer in Redis.
const maxNotificationBytes = 1 << 20

// Batch is a decoded notification: the entries of one commit. A viewer that is up to date
// gets them from here, without reading the store.
type Batch struct {
	At time.Time
	// From is the cursor that the entries follow, and To the one after them.
	From, To Cursor
	Entries  []Entry
}

// encodeNotification returns the notification for a commit, and the encoded entries
// within it. A very large commit gets an empty notification, which tells viewers to read
// the log.
func encodeNotification(added Addition, epoch uint64, from Cursor) (notification, entries []byte) {
	const headerBytes = 48
	notification = make([]byte, 0, headerBytes+sizeOf(added.Entries)+usualOverhead*len(added.Entries))
	notification = wire.AppendInt(wire.AppendInt(notification, notificationFormat), added.At.UnixMicro())
	notification = wire.AppendInt(wire.AppendInt(notification, epoch), from.Mark)
	header := len(notification)
	notification = appendEntries(notification, added.Entries)
	if len(notification) > maxNotificationBytes {
		return nil, notification[header:]
	}
	return notification, notification[header:]
}

// DecodeNotification returns false if the notification is empty or cannot be decoded. The
// caller must then read the log.
func DecodeNotification(notification []byte) (Batch, bool) {
	in := wire.NewReader(notification)
	format, at, epoch, fromMark := in.Int(), int64(in.Uint()), in.Uint(), Mark(in.Uint())
	if format != notificationFormat {
		return Batch{}, false
	}
	entries, err := decodeEntries(in.Rest())
	if err != nil || len(entries) == 0 {
		return Batch{}, false
	}
	first, last := entries[0], entries[len(entries)-1]
	batch := Batch{At: time.UnixMicro(at), To: Cursor{Epoch: epoch, Seq: last.Seq, Mark: last.Mark}, Entries: entries}
	if first.Seq > 1 {
		batch.From = Cursor{Epoch: epoch, Seq: first.Seq - 1, Mark: fromMark}
	}
	return batch, true
}
