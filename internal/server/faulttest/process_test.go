//go:build linux

// Package faulttest runs a whole deployment as real processes on loopback, breaks
// it while clients work, and checks that it kept every promise.
package faulttest

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

// roleVariable makes the test binary play the role that it holds, as JSON.
const roleVariable = "ASSIZE_TEST_ROLE"

// A role is a NATS server if Advertise is set, and otherwise an engine or a projector.
type role struct {
	// Advertise is where a server tells its peers to find it.
	Advertise string

	Projector                              bool
	DataDir, KeyFile, NATSURL, FeedNATSURL string
	Access                                 store.Access
	Clock                                  fastClock
}

// fastClock is the same in every process. On it a hold of 15 minutes lasts 1.5 seconds.
type fastClock struct{ Start time.Time }

const speed = 600

func (c fastClock) now() time.Time { return c.Start.Add(time.Since(c.Start) * speed) }

// real returns when the clock showed a time.
func (c fastClock) real(shown time.Time) time.Time { return c.Start.Add(shown.Sub(c.Start) / speed) }

func TestMain(m *testing.M) {
	text := os.Getenv(roleVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	var r role
	err := json.Unmarshal([]byte(text), &r)
	if err == nil {
		err = r.play()
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

// play prints the addresses at which it listens, and returns only on a failure.
func (r role) play() error {
	if r.Advertise != "" {
		return r.playNATS()
	}
	start := server.Start
	if r.Projector {
		start = server.StartProjector
	}
	running, err := start(context.Background(), server.Options{
		DataDir: r.DataDir, KeyFile: r.KeyFile, Listen: "127.0.0.1:0", Now: r.Clock.now,
		NATSURL: r.NATSURL, FeedNATSURL: r.FeedNATSURL, NATSAccess: r.Access,
	})
	if err != nil {
		return err
	}
	fmt.Println(running.URL())
	return running.Wait(context.Background())
}

func (r role) playNATS() error {
	options, err := natsserver.ProcessConfigFile(storetest.ShippedConfig())
	if err != nil {
		return err
	}
	options.Cluster.Advertise, options.Logtime = r.Advertise, true
	srv, err := natsserver.NewServer(options)
	if err != nil {
		return err
	}
	srv.ConfigureLogger()
	srv.Start()
	if !srv.ReadyForConnections(patience) {
		return natsserver.ErrServerNotRunning
	}
	fmt.Println(srv.Addr(), srv.ClusterAddr())
	srv.WaitForShutdown()
	return natsserver.ErrServerNotRunning
}

// A process is a child that can be started again after it is killed.
type process struct {
	t    *testing.T
	name string
	role role
	env  map[string]string
	log  *os.File
	// died is told if the child ends without being killed.
	died func(error)

	addresses atomic.Pointer[[]string]
	child     *os.Process
	// kill ends the child and waits for it. It may be called again.
	kill func()
}

// start returns a function that waits until the child listens, or is dead.
func (p *process) start() (ready func()) {
	cmd := exec.Command(Must(os.Executable())(p.t))
	cmd.Env = append(os.Environ(), roleVariable+"="+string(Must(json.Marshal(p.role))(p.t)), "GORACE=halt_on_error=1")
	for name, value := range p.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	// Even a paused child ends with a test binary that is killed or times out.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Stderr = p.log
	output := Must(cmd.StdoutPipe())(p.t)
	Must(0, cmd.Start())(p.t)

	var killed atomic.Bool
	listening, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		if line, err := bufio.NewReader(output).ReadString('\n'); err == nil {
			p.addresses.Store(new(strings.Fields(line)))
			close(listening)
		}
		if err := cmd.Wait(); !killed.Load() {
			p.died(fmt.Errorf("%s ended by itself: %w", p.name, err))
		}
	}()
	p.child, p.kill = cmd.Process, sync.OnceFunc(func() {
		killed.Store(true)
		_ = cmd.Process.Kill() // it may have ended
		<-ended
	})
	return func() {
		select {
		case <-listening:
		case <-ended:
		case <-time.After(patience):
			p.died(fmt.Errorf("%s did not start", p.name))
		}
	}
}

// signal fails only for a child that has ended, which died reports.
func (p *process) signal(signal syscall.Signal) { _ = p.child.Signal(signal) }

// address returns one of the addresses that the child last printed, or "".
func (p *process) address(i int) string {
	if addresses := p.addresses.Load(); addresses != nil {
		return (*addresses)[i]
	}
	return ""
}

func (p *process) url() string { return p.address(0) }

// lastWords returns the end of what the child has logged.
func (p *process) lastWords() string {
	const length = 1000
	size := Must(p.log.Stat())(p.t).Size()
	return string(Must(io.ReadAll(io.NewSectionReader(p.log, max(0, size-length), length)))(p.t))
}
