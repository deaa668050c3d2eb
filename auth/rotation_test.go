package auth

import (
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/lastword-gateway/lastword/internal/problem"
)

func rotate(t *testing.T, a *Authority, grace time.Duration) Rotation {
	t.Helper()
	if _, err := a.Rotate(t.Context(), "ann", grace); err != nil {
		t.Fatal(err)
	}
	// Read it back, as another node would.
	rotations, err := a.Rotations(t.Context(), []string{"bob", "ann"})
	if err != nil || rotations[0].Generation != 0 {
		t.Fatalf("Rotations = %+v, %v", rotations, err)
	}
	return rotations[1]
}

func mint(t *testing.T, a *Authority) string {
	t.Helper()
	token, err := a.Mint(t.Context(), Grant{Subject: "ann", Sessions: []string{"*"}, TTL: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	return token.Token
}

func TestRotationRetiresOlderTokens(t *testing.T) {
	a, store := newAuthority(t, Config{})
	old := mint(t, a)
	open := accepted(t, a, old)
	r := rotate(t, a, 30*time.Second)

	if r.Generation != store.now.UnixMilli() || !open.Superseded(r) || !open.Deadline(r).Equal(store.now.Add(30*time.Second)) {
		t.Errorf("rotation %+v, deadline %v", r, open.Deadline(r))
	}
	refused(t, a, old, problem.TokenStale)
	refused(t, a, hs256(t, nil), problem.TokenStale)
	refused(t, a, hs256(t, jwt.MapClaims{"iat": store.now.Unix()}), problem.TokenStale)
	refused(t, a, hs256(t, jwt.MapClaims{"iat": store.now.Unix() + 1, "gen": 0}), problem.TokenStale)
	accepted(t, a, hs256(t, jwt.MapClaims{"sub": "bob"}))
	for _, current := range []string{mint(t, a), hs256(t, jwt.MapClaims{"iat": float64(store.now.Unix()) + 0.5})} {
		if id := accepted(t, a, current); id.Generation != r.Generation || id.Superseded(r) {
			t.Errorf("identity %+v", id)
		}
	}
	for name := range store.values {
		if subject, ok := RotatedSubject(name); !ok || subject != "ann" {
			t.Errorf("RotatedSubject(%q) = %q, %v", name, subject, ok)
		}
	}
}

func TestALaterRotationOnlyShortensAGrace(t *testing.T) {
	a, store := newAuthority(t, Config{})
	revoked := accepted(t, a, mint(t, a))
	rotate(t, a, 0)
	graced := accepted(t, a, mint(t, a))
	r := rotate(t, a, time.Hour)
	if !revoked.Deadline(r).Equal(store.now) || !graced.Deadline(r).Equal(store.now.Add(time.Hour)) {
		t.Errorf("deadlines %v and %v at %v", revoked.Deadline(r), graced.Deadline(r), store.now)
	}

	for i := range 3 * maxEarlier {
		r = rotate(t, a, time.Duration(2+i)*time.Hour)
	}
	if !revoked.Deadline(r).Equal(store.now) || graced.Deadline(r).After(store.now.Add(time.Hour)) || len(r.earlier) > maxEarlier {
		t.Errorf("after many rotations: deadlines %v and %v, %d cutoffs", revoked.Deadline(r), graced.Deadline(r), len(r.earlier))
	}

	latest := accepted(t, a, mint(t, a))
	rotate(t, a, time.Hour)
	if r = rotate(t, a, 0); !latest.Deadline(r).Equal(store.now) {
		t.Errorf("a revocation left the deadline at %v", latest.Deadline(r))
	}
}

func TestRacingRotationsAllCount(t *testing.T) {
	a, store := newAuthority(t, Config{})
	var racers sync.WaitGroup
	for range 20 {
		racers.Go(func() {
			if _, err := a.Rotate(t.Context(), "ann", 0); err != nil {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	if got, want := rotate(t, a, 0).Generation, store.now.UnixMilli()+20; got != want {
		t.Errorf("generation %d, want %d", got, want)
	}
}

func TestADamagedGenerationAdmitsNobody(t *testing.T) {
	a, store := newAuthority(t, Config{})
	store.values[rotationPrefix+"ann"] = []byte(`{"format":2}`)
	refused(t, a, hs256(t, nil), problem.Internal)
}
