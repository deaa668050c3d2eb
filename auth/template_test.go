package auth

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/lastword-gateway/lastword/internal/sessionid"
)

func TestTemplatesThatCouldMixUsersAreRefused(t *testing.T) {
	for _, text := range []string{"*", "app:*", "{sub}", "{sub}*", "{sub}:", "{org}{sub}:*", "{org}-{sub}:*", "{}:*", "{sub:*", "a b:{sub}:*", "*:{sub}:*"} {
		if _, err := parseGrantTemplate(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestTemplateKeepsUsualIDsReadable(t *testing.T) {
	template, err := parseGrantTemplate("app:org-{o.id}:{https://example.com/user}:*")
	if err != nil {
		t.Fatal(err)
	}
	for user, want := range map[string]string{
		"user_2aB-c": "user_2aB-c", "ada@example.com": "ada@example.com", "auth0|7": "auth0@@7C7", "*": "@@2A", "é@": "@@C3@@A9@@40",
	} {
		got, err := template.grant(map[string]any{"o": map[string]any{"id": "1"}, "https://example.com/user": user})
		if err != nil || got[0] != "app:org-1:"+want+":*" {
			t.Errorf("%q: got %v, %v", user, got, err)
		}
	}
}

func TestDifferentClaimsNeverShareASession(t *testing.T) {
	template, _ := parseGrantTemplate("{org}:{sub}:*")
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", ":", "*", "@", "@@", "3A", "40", "2A", ".", "%"}
	value := func() (text string) {
		for range 1 + random.IntN(4) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	owners := map[string][2]string{}
	for range 200_000 {
		claims := [2]string{"a", value()}
		if random.IntN(2) == 0 {
			claims[0] = value()
		}
		grant, err := template.grant(map[string]any{"org": claims[0], "sub": claims[1]})
		if err != nil {
			t.Fatal(err)
		}
		// With as many colons each, one prefix starts another only if they are equal.
		prefix := strings.TrimSuffix(grant[0], "*")
		if strings.Count(prefix, ":") != 2 || sessionid.Check(prefix) != nil {
			t.Fatalf("%q gives %q", claims, prefix)
		}
		if owner, taken := owners[prefix]; taken && owner != claims {
			t.Fatalf("%q and %q both give %q", owner, claims, prefix)
		}
		owners[prefix] = claims
	}
}
