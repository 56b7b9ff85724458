// Package descriptors tells how many files the process may have open, and whether it has run out.
package descriptors

import (
	"errors"
	"os"
	"syscall"
)

// RanOut reports whether an error says that the process or the system has no file descriptor left.
func RanOut(err error) bool { return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) }

// Check returns an error while no file can be opened. The embedded NATS server then answers that
// stored messages do not exist, so check before calling them lost.
func Check() error {
	file, err := os.Open(os.DevNull)
	if err == nil {
		return file.Close()
	}
	if RanOut(err) {
		return err
	}
	return nil
}
