package servertest

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"filippo.io/torchwood"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// Witness is a real litewitness on loopback.
type Witness struct {
	// Line is its line of a policy file.
	Line string

	tb       testing.TB
	database string
	origins  map[string]bool
	// Stop ends its process.
	Stop func()
}

// StartWitness starts a witness that knows no log. name is what a policy calls it.
func StartWitness(tb testing.TB, name string) *Witness {
	tb.Helper()
	if runtime.GOOS == "windows" {
		tb.Skip("litewitness does not run on Windows")
	}
	public, private, _ := ed25519.GenerateKey(nil)
	fullName := name + ".example.org"
	verifier := fmt.Sprint(Must(torchwood.NewCosignatureSigner(fullName, private))(tb).Verifier())
	w := &Witness{tb: tb, database: filepath.Join(tb.TempDir(), "witness.db"), origins: map[string]bool{}}
	// litewitness must be told its port, which another test may take first.
	Await(tb, "the witness has a port", func() bool {
		free := Must(net.Listen("tcp", "127.0.0.1:0"))(tb)
		address := free.Addr().String()
		w.Line = fmt.Sprintf("witness %s %s http://%s\n", name, verifier, address)
		command := exec.Command(goTool(tb, "litewitness"), "-db", w.database, "-name", fullName, "-listen", address,
			"-ssh-agent", serveKey(tb, private), "-key", ssh.FingerprintSHA256(Must(ssh.NewPublicKey(public))(tb)))
		Must(0, free.Close())(tb)
		return w.run(command, address, verifier)
	})
	return w
}

// run starts litewitness, and waits until it answers. It reports false if its port was taken.
func (w *Witness) run(command *exec.Cmd, address, verifier string) (answers bool) {
	w.tb.Helper()
	var said strings.Builder
	command.Stderr = &said
	Must(0, command.Start())(w.tb)
	running, ended := context.WithCancel(context.Background())
	go func() { _ = command.Wait(); ended() }()
	w.Stop = func() {
		_ = command.Process.Kill() // it may have ended already
		<-running.Done()
	}
	w.tb.Cleanup(w.Stop)
	frontPage := Must(http.NewRequestWithContext(running, http.MethodGet, "http://"+address, nil))(w.tb)
	Await(w.tb, "the witness answers or ends", func() bool {
		if response, err := http.DefaultClient.Do(frontPage); err == nil {
			defer response.Body.Close()
			page, _ := io.ReadAll(response.Body) // it is asked again
			answers = strings.Contains(string(page), verifier)
		}
		return answers || running.Err() != nil
	})
	if !answers && !strings.Contains(said.String(), syscall.EADDRINUSE.Error()) {
		w.tb.Fatalf("the witness did not start: %s", &said)
	}
	return answers
}

// Admit tells the witness of a log's verifier key.
func (w *Witness) Admit(noteKey string) {
	w.tb.Helper()
	origin, _, _ := strings.Cut(noteKey, "+")
	control := func(args ...string) {
		// It fails at once while the witness holds the database.
		Await(w.tb, "witnessctl "+args[0], func() bool {
			return exec.Command(goTool(w.tb, "witnessctl"), append(args, "-db", w.database, "-origin", origin)...).Run() == nil
		})
	}
	if !w.origins[origin] {
		w.origins[origin] = true
		control("add-log")
	}
	control("add-key", "-key", noteKey)
}

// goTool builds one of go.mod's tools, and returns its path.
func goTool(tb testing.TB, name string) string {
	tb.Helper()
	return strings.TrimSpace(string(Must(exec.Command("go", "tool", "-n", name).Output())(tb)))
}

// serveKey runs an SSH agent that holds a key, and returns its socket.
func serveKey(tb testing.TB, key ed25519.PrivateKey) string {
	tb.Helper()
	dir := Must(os.MkdirTemp("", "agent"))(tb) //nolint:usetesting // a socket's path must be short
	listener, keys := Must(net.Listen("unix", filepath.Join(dir, "socket")))(tb), agent.NewKeyring()
	tb.Cleanup(func() { _, _ = listener.Close(), os.RemoveAll(dir) })
	Must(0, keys.Add(agent.AddedKey{PrivateKey: key}))(tb)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = agent.ServeAgent(keys, conn) // until the witness ends
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}
