package servertest

import (
	"bufio"
	"crypto/ed25519"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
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
	free := Must(net.Listen("tcp", "127.0.0.1:0"))(tb)
	address, fullName := free.Addr().String(), name+".example.org"
	w := &Witness{tb: tb, database: filepath.Join(tb.TempDir(), "witness.db"), origins: map[string]bool{}}
	w.Line = fmt.Sprintf("witness %s %s http://%s\n", name, Must(torchwood.NewCosignatureSigner(fullName, private))(tb).Verifier(), address)
	command := exec.Command(goTool(tb, "litewitness"), "-db", w.database, "-name", fullName, "-listen", address,
		"-ssh-agent", serveKey(tb, private), "-key", ssh.FingerprintSHA256(Must(ssh.NewPublicKey(public))(tb)))
	output := Must(command.StderrPipe())(tb)
	Must(0, free.Close())(tb)
	Must(0, command.Start())(tb)
	w.Stop = func() {
		_ = command.Process.Kill() // it may have been stopped already
		_ = command.Wait()
	}
	tb.Cleanup(w.Stop)
	var said string
	for lines := bufio.NewScanner(output); !strings.Contains(said, "listening"); said += lines.Text() {
		if !lines.Scan() {
			tb.Fatalf("the witness did not start: %s", said)
		}
	}
	return w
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
