package sessionid

import (
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/internal/problem"
)

func TestCheck(t *testing.T) {
	for _, id := range []string{"a", "acme:ann@example.com:chat-1_b", "..a", strings.Repeat("x", 200)} {
		if err := Check(id); err != nil {
			t.Errorf("Check(%q) = %v", id, err)
		}
		if n := testing.AllocsPerRun(10, func() { _ = Check(id) }); n != 0 {
			t.Errorf("Check(%q) allocates %v times", id, n)
		}
	}
	for _, id := range []string{"", ".", "...", "a b", "a/b", "{a}", "a*", "é", "a\xff", "a\n", strings.Repeat("x", 201)} {
		if err := Check(id); !problem.Is(err, problem.BadRequest) {
			t.Errorf("Check(%q) = %v, want bad_request", id, err)
		}
	}
}

func TestCheckPrefix(t *testing.T) {
	for prefix, valid := range map[string]bool{"": true, ".": true, "acme:": true, "acme:*": false} {
		if err := CheckPrefix(prefix); (err == nil) != valid {
			t.Errorf("CheckPrefix(%q) = %v", prefix, err)
		}
	}
}
