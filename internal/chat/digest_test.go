package chat_test

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/internal/chat"
)

func TestADigestIsThatOfTheListsJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", `"`, `\`, "<", "\n", "é", "\u2028", "€", "😀", "\xff", "\x80", "\xf0\x9f", "\xe2\x82"}
	for round := range 200 {
		texts := make([]string, 1+random.IntN(3))
		for i := range texts {
			var text strings.Builder
			for size := []int{0, 10, 32<<10 - 2, 100_000}[random.IntN(4)]; text.Len() < size; {
				text.WriteString(pieces[random.IntN(len(pieces))])
			}
			texts[i] = text.String()
		}
		encoded, _ := json.Marshal(texts)
		sum := sha256.Sum256(encoded)
		if got, want := chat.Digest(texts...), hex.EncodeToString(sum[:12]); got != want {
			t.Fatalf("round %d: got %s, want %s", round, got, want)
		}
	}
}
