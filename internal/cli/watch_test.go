package cli_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	cloudevents "github.com/cloudevents/sdk-go/v2/event"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/schemas"
)

func TestWatchPrintsEachEventOnceAcrossARestart(t *testing.T) {
	t.Parallel()
	e := Start(t)
	protocolID := e.Publish(string(Must(schemas.Examples.ReadFile("examples/single.yaml"))(t)))
	watch := func(args ...string) (*exec.Cmd, func() string) {
		command := exec.CommandContext(t.Context(), "engine", append([]string{"watch", "--data", e.Options.DataDir}, args...)...)
		command.Env, command.Stderr = []string{"GORACE=atexit_sleep_ms=0"}, t.Output()
		output := bufio.NewReader(Must(command.StdoutPipe())(t))
		Must(0, command.Start())(t)
		return command, func() string { return Must(output.ReadString('\n'))(t) }
	}
	interrupt := func(command *exec.Cmd) {
		Must(0, command.Process.Signal(os.Interrupt))(t)
		Must(0, command.Wait())(t)
	}
	command, line := watch("--from-start", "--json", "--protocol", "test")
	var id, cursor string
	for _, subject := range []string{"before", "after"} {
		id = e.Begin(protocolID, &assizev1.Subject{Id: subject})
		event := cloudevents.New()
		if err := json.Unmarshal([]byte(line()), &event); err != nil || event.Validate() != nil || event.Subject() != subject {
			t.Fatalf("got %v (%v), want the event of %q", event, err, subject)
		}
		cursor, _ = event.Extensions()["cursor"].(string)
		e.Stop()
		e.Restart()
	}
	interrupt(command)

	e.Begin(protocolID, &assizev1.Subject{Id: "still open"})
	Must(e.Admin.CancelProcess(t.Context(), &assizev1.CancelProcessRequest{ProcessId: id, Reason: "withdrawn"}))(t)
	command, line = watch("--cursor", cursor, "--type", "assize.process.ended")
	if got := strings.Join(strings.Fields(line())[1:], " "); got != "assize.process.ended "+id+" cancelled after" {
		t.Errorf("got %q", got)
	}
	interrupt(command)

	if command, _ = watch("--cursor", "nonsense"); command.Wait() == nil {
		t.Error("a bad cursor is no failure")
	}
}
