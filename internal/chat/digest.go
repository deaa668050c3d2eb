package chat

import (
	"io"

	"github.com/lastword-gateway/lastword/internal/encoding/rawjson"
	"github.com/lastword-gateway/lastword/internal/encoding/textchunks"
	"github.com/lastword-gateway/lastword/internal/session"
)

// Digest identifies a list of texts, for a request's Digest. It is stored, and must stay the digest of
// the list's JSON. That is encoded in pieces, since a text may be as large as a body.
func Digest[T string | []byte](texts ...T) string {
	return session.DigestStream(func(w io.Writer) {
		_, _ = io.WriteString(w, "[")
		for i, text := range texts {
			if i > 0 {
				_, _ = io.WriteString(w, ",")
			}
			writeQuoted(w, []byte(text))
		}
		_, _ = io.WriteString(w, "]")
	})
}

func writeQuoted(w io.Writer, text []byte) {
	_, _ = io.WriteString(w, `"`)
	for piece := range textchunks.Of(text) {
		quoted := rawjson.Encode(string(piece))
		_, _ = w.Write(quoted[1 : len(quoted)-1])
	}
	_, _ = io.WriteString(w, `"`)
}
