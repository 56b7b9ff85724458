//go:build linux

package faulttest

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/assize/assize/internal/server/servertest"
)

var unguarded = flag.Bool("unguarded", false, "show that the fault test fails on a build without the sequence check")

// The overlay gives the expected sequence a header that means nothing to NATS, so
// that engines still write and read it, and the server checks nothing.
func TestFaultsAreFoundWithoutTheSequenceCheck(t *testing.T) {
	if !*unguarded || testing.Short() {
		t.Skip("it builds everything again; pass -unguarded, without -short")
	}
	dir, replace := t.TempDir(), map[string]string{}
	for _, path := range Must(filepath.Glob(Must(filepath.Abs("../../store/*.go"))(t)))(t) {
		source := Must(os.ReadFile(path))(t)
		const header = "jetstream.ExpectedLastSubjSeqHeader"
		if changed := bytes.ReplaceAll(source, []byte(header), []byte(`("Ignored-"+`+header+`)`)); !bytes.Equal(changed, source) {
			replace[path] = filepath.Join(dir, filepath.Base(path))
			Must(0, os.WriteFile(replace[path], changed, 0o600))(t)
		}
	}
	overlay := filepath.Join(dir, "overlay.json")
	Must(0, os.WriteFile(overlay, Must(json.Marshal(struct{ Replace map[string]string }{replace}))(t), 0o600))(t)
	output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-run", "^TestFaults$", ".").CombinedOutput()
	findings := regexp.MustCompile(`.*(is not linearizable|is recorded \d+ times|two calls were told).*`).FindAll(output, -1)
	if err == nil || len(findings) == 0 {
		t.Fatalf("the fault test ended with %v, and found no command applied twice:\n%s", err, output)
	}
	t.Logf("the fault test failed, as it must:\n%s", bytes.Join(findings, []byte("\n")))
}
