package cli

import "testing"

func TestANounAgreesWithItsCount(t *testing.T) {
	t.Parallel()
	for want, got := range map[string]string{
		"1 process": count(1, "process"), "0 processes": count(0, "process"),
		"1 entry": count(1, "entry"), "2 entries": count(2, "entry"), "2 keys": count(2, "key"),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
