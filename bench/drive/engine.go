package drive

import (
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"
)

// Engine is an `engine serve` process on loopback, which can be started again on the same data.
// It is killed when this program ends, and this program ends if it exits unasked.
type Engine struct {
	// API reaches the engine that was launched last.
	*API
	Binary, Data string
	Flags        []string
	// Clients is how many connections are kept open.
	Clients int
	// Log receives the engine's standard error, unless it is nil.
	Log io.Writer

	process  *os.Process
	stopping atomic.Bool
	exited   chan error
}

// Launch starts the engine, and returns how long it took to be ready.
func (e *Engine) Launch() time.Duration {
	urlFile := filepath.Join(e.Data, "server.url")
	Check(os.RemoveAll(urlFile))
	began := time.Now()
	command := exec.Command(e.Binary, append([]string{"serve", "--data", e.Data, "--listen", "127.0.0.1:0"}, e.Flags...)...)
	command.Stderr = e.Log
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Check(command.Start())
	e.process, e.exited = command.Process, make(chan error)
	go func() {
		err := command.Wait()
		if !e.stopping.Swap(false) {
			log.Fatalf("the engine ended by itself: %v", command.ProcessState)
		}
		e.exited <- err
	}()
	e.API = Connect(urlFile, e.Clients)
	return time.Since(began)
}

// PID returns the id of the running engine's process.
func (e *Engine) PID() int { return e.process.Pid }

// AdminToken returns the token that the first start wrote.
func (e *Engine) AdminToken() string { return AwaitLine(filepath.Join(e.Data, "admin.token")) }

// Stop asks the engine to stop, and waits for it to exit without an error.
func (e *Engine) Stop() { Check(e.end(syscall.SIGINT)) }

// Kill ends the engine as a crash would.
func (e *Engine) Kill() { _ = e.end(syscall.SIGKILL) } // The error only says that it was killed.

func (e *Engine) end(signal os.Signal) error {
	e.HTTP.CloseIdleConnections()
	e.stopping.Store(true)
	Check(e.process.Signal(signal))
	return <-e.exited
}
