package curl_test

import (
	"os/exec"
	"strings"
	"testing"

	. "github.com/assize/assize/internal/server/servertest"
)

func TestTheWalkThroughReachesItsOutcomeEachTimeItRuns(t *testing.T) {
	for _, program := range []string{"bash", "curl", "jq"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("the walk-through needs %s, which is not installed", program)
		}
	}
	e := Start(t)
	for range 2 {
		script := exec.CommandContext(t.Context(), "bash", "walkthrough.sh")
		script.Env = append(script.Environ(), "ASSIZE_SERVER="+e.URL(), "ASSIZE_TOKEN="+e.Admin.Token, "no_proxy=127.0.0.1")
		out, err := script.CombinedOutput()
		const want = "material: Run make, then make install.\nassignment: ASSIGNMENT_STATUS_COMPLETED\noutcome: OUTCOME_ACCEPT\n"
		if err != nil || !strings.HasSuffix(string(out), want) {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	e.AuditClean()
}
