package gate

import (
	"sync"
	"time"

	"github.com/assize/assize/internal/aggregate/refusal"
)

// A Class is a kind of request. Each has its own concurrency limit, so a burst of one kind cannot block the others.
type Class int

// The classes. In Arrival, Anonymous and PublicLog a caller is a network address, and in the others a user.
const (
	// Arrival is a request whose token is being checked.
	Arrival Class = iota
	// Anonymous is a request that is read before its sender is known: a form, or reflection.
	Anonymous
	// Call is a command or a query.
	Call
	// Watch is a stream of the feed.
	Watch
	// Transfer is an upload or a download of a file or a record. It may take any time, as long as it does not
	// stall.
	Transfer
	// Report is a request that may read every process.
	Report
	// PublicLog is a read of a checkpoint, a tile or the keys.
	PublicLog
	// Classes is how many there are.
	Classes
)

var classNames = [Classes]string{"arrivals", "forms", "calls", "watches", "transfers", "reports", "tiles"}

func (c Class) String() string { return classNames[c] }

// Limits bound what a server takes on. One caller may have half of each class.
type Limits struct {
	Connections int
	// Spare is how many connections are accepted beyond the limit. Each serves one request, so
	// that a client is told of the overload, and health checks and metrics still work.
	Spare int
	// Open is how many requests of each class may be under way.
	Open [Classes]int
	// Bytes is how much memory the decompressed bodies of one class's requests may take together.
	Bytes int64
	// Header is how long a handshake or a request's headers may take, and Idle how
	// long a connection may go without a request.
	Header, Idle time.Duration
	// Stall is how long a transfer or a response may stand still, and how long any other body may take.
	Stall time.Duration
}

// Defaults returns the limits in docs/operations.md.
func Defaults() Limits {
	return Limits{
		Connections: 8192,
		Spare:       256,
		Open:        [Classes]int{Arrival: 8192, Anonymous: 4096, Call: 4096, Watch: 512, Transfer: 256, Report: 8, PublicLog: 512},
		Bytes:       128 << 20,
		Header:      10 * time.Second, Idle: 2 * time.Minute, Stall: time.Minute,
	}
}

// reservedFiles is how many file descriptors connections must leave for the log, the view, uploads
// and webhooks. A process that may open fewer than twice as many reserves half.
const reservedFiles = 1024

// Within returns the limits with no more connections, the spare ones included, than a process can
// afford if it may have this many files open.
func (l Limits) Within(files int) Limits {
	affordable := files - min(reservedFiles, files/2)
	if l.Connections+l.Spare > affordable {
		l.Spare = min(l.Spare, affordable/8)
		l.Connections = min(l.Connections, affordable-l.Spare)
	}
	return l
}

// usage is a number of requests under way, and the bytes that they hold.
type usage struct {
	open  int
	bytes int64
}

func (u usage) plus(more usage) usage { return usage{u.open + more.open, u.bytes + more.bytes} }

func (u usage) exceeds(limit usage) bool { return u.open > limit.open || u.bytes > limit.bytes }

// A quota counts the requests of one class against its limit. A request beyond it is refused, and never waits.
type quota struct {
	class Class
	limit usage

	mu       sync.Mutex
	total    usage
	byCaller map[string]usage
}

func (q *quota) take(caller string, more usage) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	total, theirs := q.total.plus(more), q.byCaller[caller].plus(more)
	share := usage{q.limit.open / 2, q.limit.bytes / 2}
	switch {
	case theirs.exceeds(share):
		return refusal.Overloaded.New("one caller may have %d %s under way, holding %d bytes, and nothing was done; try again when some of yours have ended", share.open, q.class, share.bytes)
	case total.exceeds(q.limit):
		return refusal.Overloaded.New("the engine is at its limit of concurrent %s, and nothing was done; try again in a moment", q.class)
	}
	q.total, q.byCaller[caller] = total, theirs
	return nil
}

func (q *quota) release(caller string, held usage) {
	q.mu.Lock()
	defer q.mu.Unlock()
	less := usage{-held.open, -held.bytes}
	q.total = q.total.plus(less)
	if theirs := q.byCaller[caller].plus(less); theirs.open > 0 {
		q.byCaller[caller] = theirs
	} else {
		delete(q.byCaller, caller)
	}
}

// Held returns how many requests of a class are under way, and the bytes that they hold.
func (g *Gate) Held(class Class) (open int, bytes int64) {
	q := &g.quotas[class]
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.total.open, q.total.bytes
}
