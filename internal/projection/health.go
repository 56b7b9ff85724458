package projection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/assize/assize/internal/aggregate/refusal"
)

// An activity is one of the two things that the view must keep doing with its file.
type activity string

const (
	reading activity = "read"
	writing activity = "write"
)

// health records whether the file can be read and written.
type health struct {
	logger *slog.Logger

	mu     sync.Mutex
	faults map[activity]error
	// well ends at a fault, with that fault as its cause. It is replaced when the faults change.
	well context.Context
	end  context.CancelCauseFunc
}

func newHealth(logger *slog.Logger) *health {
	h := &health{logger: logger, faults: map[activity]error{}}
	h.well, h.end = context.WithCancelCause(context.Background())
	return h
}

// note records how an activity's latest attempt went, and logs when it starts or stops failing.
func (h *health) note(doing activity, failure error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch failing := h.faults[doing] != nil; {
	case failure == nil && !failing:
		return
	case failure == nil:
		h.logger.Info("the engine can " + string(doing) + " its view again")
		delete(h.faults, doing)
	default:
		if !failing {
			h.logger.Error("the engine cannot "+string(doing)+" its view, so lists, new claims, timers and the feed wait; "+
				"if that lasts, check the disk, or stop the server and delete "+File, "cause", failure)
		}
		h.faults[doing] = faultOf(doing, failure)
	}
	if h.well.Err() != nil {
		h.well, h.end = context.WithCancelCause(context.Background())
	}
	if fault := cmp.Or(h.faults[writing], h.faults[reading]); fault != nil {
		h.end(fault)
	}
}

func (h *health) whileWell() context.Context {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.well
}

// Health returns an error for as long as the view cannot follow the log because its file fails.
// The error names the kind of cause and no path or id, so anyone may be shown it.
func (v *View) Health() error { return context.Cause(v.health.whileWell()) }

// refuseUnread turns SQLite's failure to read the file into a refusal that says to try again.
func refuseUnread(failure error) error {
	if codeOf(failure) == 0 {
		return failure
	}
	return errMustWait(faultOf(reading, failure))
}

func errMustWait(fault error) error {
	return refusal.Unavailable.New("this must wait, because %v; try again, and tell the operator if it lasts", fault)
}

func faultOf(doing activity, failure error) error {
	return fmt.Errorf("the engine cannot %s its view: %s", doing, kindOf(failure))
}

// CannotOpen reports whether a read of the view failed because SQLite could not open the file,
// which is how it reports that the process has no file descriptor left.
func CannotOpen(err error) bool { return codeOf(err) == sqlite3.SQLITE_CANTOPEN }

// codeOf returns SQLite's primary result code, or 0 for an error that is not SQLite's.
func codeOf(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}

func kindOf(failure error) string {
	switch codeOf(failure) {
	case sqlite3.SQLITE_FULL:
		return "the disk is full"
	case sqlite3.SQLITE_IOERR:
		return "the disk reports an I/O error"
	case sqlite3.SQLITE_CANTOPEN:
		return "the file cannot be opened, perhaps because too many files are open"
	case sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED:
		return "another program has locked the file"
	case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM:
		return "the file is read-only"
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB:
		return "the file is damaged"
	case sqlite3.SQLITE_NOMEM:
		return "there is not enough memory"
	}
	return "SQLite refuses a statement"
}
