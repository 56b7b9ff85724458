// Package projection follows the log into a view: a disposable SQLite file of
// every process's progress and answers and of the log's Merkle tree, and a board in memory of
// the nodes that are open. Deleting the file loses nothing.
package projection

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"filippo.io/torchwood"
	"golang.org/x/mod/sumdb/tlog"
	_ "modernc.org/sqlite" // the driver

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/repository"
	"github.com/assize/assize/internal/store"
)

// File is the view's name in a data directory.
const File = "view.db"

// schemaVersion changes whenever the tables or their meaning do. A view of
// another version is rebuilt.
const schemaVersion = 9

const schema = `
CREATE TABLE position (schema_version INTEGER NOT NULL, log_id TEXT NOT NULL, seq INTEGER NOT NULL, origin TEXT NOT NULL, root BLOB NOT NULL);

CREATE TABLE tree (level INTEGER NOT NULL, n INTEGER NOT NULL, hashes BLOB NOT NULL, UNIQUE (level, n));

CREATE TABLE processes (
  seq         INTEGER PRIMARY KEY, -- of the first commit
  id          TEXT NOT NULL UNIQUE,
  protocol_id TEXT NOT NULL,
  campaign_id TEXT NOT NULL,
  subject_id  TEXT NOT NULL,
  submitter   TEXT NOT NULL,
  audited_id  TEXT NOT NULL,
  status      INTEGER NOT NULL,
  outcome     INTEGER NOT NULL,
  shared      INTEGER NOT NULL,    -- another process or a run has its subject id
  replaced_by TEXT NOT NULL,       -- empty for the current process of a history
  next_due    INTEGER,             -- Unix nanoseconds; null once the process has ended
  ended_at    INTEGER NOT NULL,    -- Unix nanoseconds; 0 while it runs
  search      TEXT NOT NULL,       -- its subject's title and id; see searchKey
  version     INTEGER NOT NULL,
  head_hash   BLOB NOT NULL,
  head_seq    INTEGER NOT NULL,
  votes       BLOB NOT NULL,       -- see appendVote
  progress    BLOB NOT NULL        -- an assize.v1.Process, without texts or answers
);
CREATE INDEX processes_due ON processes (next_due) WHERE next_due IS NOT NULL;
CREATE INDEX processes_subject ON processes (subject_id);
CREATE INDEX processes_shared ON processes (subject_id) WHERE shared AND status = 1;
CREATE INDEX processes_audits ON processes (audited_id) WHERE audited_id != '';
-- It holds all that a filter tests, so that a scan need not read the wide rows.
CREATE INDEX listing ON processes (seq, status, outcome, shared, replaced_by, campaign_id, submitter, protocol_id, id, search);
CREATE INDEX decisions ON processes (ended_at, campaign_id, protocol_id) WHERE status = 2 AND replaced_by = '';

CREATE TABLE said (                -- the events that hold answers, reasons and counts of tokens
  process INTEGER NOT NULL,
  place   INTEGER NOT NULL,
  event   BLOB NOT NULL,
  UNIQUE (process, place)
);
CREATE TABLE metadata (process INTEGER NOT NULL, name TEXT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (process, name)) WITHOUT ROWID;

CREATE TABLE scores (              -- a row for each threshold node of each process
  process     INTEGER NOT NULL,
  node        INTEGER NOT NULL,    -- its place in the protocol
  protocol_id TEXT NOT NULL,
  subject_id  TEXT NOT NULL,
  key         BLOB NOT NULL,       -- see scoreKey
  PRIMARY KEY (process, node)
) WITHOUT ROWID;
CREATE INDEX scores_ranked ON scores (protocol_id, node, key, subject_id, process);

CREATE TABLE workloads (           -- people's work, without carried answers
  protocol_id TEXT NOT NULL,
  campaign_id TEXT NOT NULL,
  user_id     TEXT NOT NULL,
  completed   INTEGER NOT NULL,
  last_active INTEGER NOT NULL,    -- Unix nanoseconds
  PRIMARY KEY (protocol_id, campaign_id, user_id)
) WITHOUT ROWID;
CREATE TABLE carried (             -- the protocols that each carried answer has been under
  protocol_id TEXT NOT NULL,
  assignment  TEXT NOT NULL,
  campaign_id TEXT NOT NULL,
  user_id     TEXT NOT NULL,
  process     INTEGER,             -- that brought it there; null under the protocol where it was given
  PRIMARY KEY (protocol_id, assignment)
) WITHOUT ROWID;

CREATE TABLE stalled (             -- what waits for the engine: processes, for a successor or a carried answer, and samples, for their audits
  id TEXT PRIMARY KEY
) WITHOUT ROWID;

CREATE TABLE assignments (
  user_id    TEXT NOT NULL,
  claimed_at INTEGER NOT NULL,
  process    INTEGER NOT NULL,
  place      INTEGER NOT NULL,     -- among the process's assignments
  status     INTEGER NOT NULL,
  PRIMARY KEY (user_id, claimed_at, process, place)
) WITHOUT ROWID;
CREATE INDEX assignments_held ON assignments (user_id, claimed_at) WHERE status = 1;
CREATE INDEX assignments_process ON assignments (user_id, process);

CREATE TABLE parties (             -- each process's submitter and conflicted users
  user_id TEXT NOT NULL,
  process INTEGER NOT NULL,
  PRIMARY KEY (user_id, process)
) WITHOUT ROWID;
CREATE TABLE runs (
  seq         INTEGER PRIMARY KEY,
  id          TEXT NOT NULL UNIQUE,
  contract_id TEXT NOT NULL,
  subject_id  TEXT NOT NULL,
  status      INTEGER NOT NULL,
  stage_key   TEXT NOT NULL,
  process_id  TEXT NOT NULL,       -- of that stage, if it is a review
  stalled     INTEGER NOT NULL     -- it waits for the engine
);
CREATE INDEX runs_subject ON runs (subject_id);
CREATE INDEX runs_stalled ON runs (seq) WHERE stalled;

CREATE TABLE feed (                -- see FeedRow
  place   INTEGER PRIMARY KEY,
  kind    INTEGER NOT NULL,
  process INTEGER NOT NULL,
  run_id  TEXT NOT NULL,
  name    TEXT NOT NULL,
  seats   INTEGER NOT NULL,
  reason  TEXT NOT NULL,
  time    INTEGER NOT NULL,        -- Unix nanoseconds
  salt    BLOB
);
`

// View is one server's read model of the log: the SQLite file and the board.
type View struct {
	// Board and Tree are complete up to the sequence that AwaitBoard was given.
	Board *Board
	Tree  *Tree

	repo *repository.Repository
	db   *sql.DB
	// find reads one process, and onSubject those with one subject id.
	find, onSubject *sql.Stmt

	mu               sync.Mutex          // guards the fields down to poisoned, and is held while folded is raised
	unsaved          map[string]*tracked // by process id
	unsavedBySubject map[string][]*tracked
	unsavedBytes     int
	// unsavedRuns are the changes to runs that the file lacks, oldest first.
	unsavedRuns []runChange
	// queuedFeed holds the feed's rows that the next batch will write.
	queuedFeed []FeedRow
	// queuedSamples holds the changes to samples that the next batch will write.
	queuedSamples stalling
	// queuedTexts holds the answers and metadata that the next batch will write, and queuedSlugs
	// the protocols that have been given another slug.
	queuedTexts texts
	queuedSlugs []string
	// poisoned is set when a commit was applied in part, so that nothing more is saved.
	poisoned bool

	// unwritten is a batch that has not been written to the file yet. Only save uses it.
	unwritten *batch

	health *health
	logger *slog.Logger

	folded, saved watermark
	saveNow       chan struct{}
}

// Open opens the view in dir, or starts an empty one if there is none, or if
// the one there is unreadable or of another version or log. Run brings it up to date.
func Open(ctx context.Context, dir string, repo *repository.Repository, logger *slog.Logger) (*View, error) {
	head, err := repo.Log.Head(ctx)
	if err != nil {
		return nil, err
	}
	path, err := filepath.Abs(filepath.Join(dir, File))
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); err == nil {
		view, err := open(path, repo, logger, func(v *View) error { return v.resume(ctx, head) })
		if err == nil || errors.Is(err, store.ErrDamaged) { // a rebuild would destroy the evidence
			return view, err
		}
		logger.Warn("rebuilding the view from the log", "cause", err)
	}
	for _, suffix := range []string{"", "-wal", "-shm"} {
		if err := os.Remove(path + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return open(path, repo, logger, func(v *View) error {
		_, err := v.db.ExecContext(ctx, schema+`INSERT INTO position VALUES (?, ?, 0, '', zeroblob(32));`, schemaVersion, repo.Log.ID())
		return err
	})
}

func open(path string, repo *repository.Repository, logger *slog.Logger, prepare func(*View) error) (*View, error) {
	dsn := url.URL{Scheme: "file", OmitHost: true, Path: filepath.ToSlash(path), RawQuery: url.Values{"_pragma": {
		"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(NORMAL)", "cache_size(-16384)", "wal_autocheckpoint(8192)",
	}}.Encode()}
	db, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	v := &View{
		Board: newBoard(), Tree: &Tree{db: db, recent: map[rowKey][]byte{}}, repo: repo, db: db, health: newHealth(logger), logger: logger,
		unsaved: map[string]*tracked{}, unsavedBySubject: map[string][]*tracked{}, saveNow: make(chan struct{}, 1),
	}
	if err = prepare(v); err == nil {
		v.find, err = db.Prepare(`SELECT seq, version, head_hash, votes, progress FROM processes WHERE id = ?`) //nolint:noctx // it lives as long as the view
	}
	if err == nil {
		v.onSubject, err = db.Prepare(`SELECT seq, progress FROM processes WHERE subject_id = ? ORDER BY seq`) //nolint:noctx // the same
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the view %s: %w", path, err), db.Close())
	}
	return v, nil
}

// resume checks that the file is a view of this log, and fills the board from it.
func (v *View) resume(ctx context.Context, head uint64) error {
	var version int
	var logID string
	var seq uint64
	if err := v.db.QueryRowContext(ctx, `SELECT schema_version, log_id, seq FROM position`).Scan(&version, &logID, &seq); err != nil {
		return err
	}
	switch {
	case logID == v.repo.Log.ID() && seq > head:
		return fmt.Errorf("%w: it ends at entry %d, but the view has read entry %d from it; restore it from a backup or, to accept it as it is, delete %s",
			store.ErrDamaged, head, seq, File)
	case version != schemaVersion:
		return errors.New("it was made by another version")
	case logID != v.repo.Log.ID():
		return errors.New("it was made from another log")
	}
	var origin string
	var root []byte
	if err := v.db.QueryRowContext(ctx, `SELECT origin, root FROM position WHERE length(root) = 32`).Scan(&origin, &root); err != nil {
		return err
	}
	if err := v.Tree.resume(ctx, torchwood.Checkpoint{Origin: origin, Tree: tlog.Tree{N: int64(seq), Hash: tlog.Hash(root)}}); err != nil {
		return err
	}
	v.folded.raise(seq)
	v.saved.raise(seq)
	for row, err := range v.rows(ctx, `SELECT seq, progress FROM processes WHERE next_due IS NOT NULL ORDER BY seq`) {
		if err != nil {
			return err
		}
		plan, err := v.repo.Plan(ctx, row.Progress.ProtocolId)
		if err != nil {
			return err
		}
		v.Board.update(row.Seq, row.Progress, plan)
	}
	return nil
}

// Close closes the file. Run must have returned.
func (v *View) Close() error { return errors.Join(v.find.Close(), v.onSubject.Close(), v.db.Close()) }

// Position returns the log sequence up to which the file is complete.
func (v *View) Position() uint64 { return v.saved.load() }

// AwaitBoard waits until the board includes the log up to seq.
func (v *View) AwaitBoard(ctx context.Context, seq uint64) error { return v.folded.await(ctx, seq) }

// SyncBoard waits until the board includes every write so far, through any engine.
func (v *View) SyncBoard(ctx context.Context) error {
	head, err := v.repo.Log.Head(ctx)
	if err != nil {
		return err
	}
	return v.AwaitBoard(ctx, head)
}

// Sync waits until the tables include every write so far, through any engine. It refuses to wait
// while the file fails.
func (v *View) Sync(ctx context.Context) error {
	head, err := v.repo.Log.Head(ctx)
	if err != nil || v.saved.load() >= head {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	well := v.health.whileWell()
	defer context.AfterFunc(well, cancel)()
	if err = v.AwaitBoard(ctx, head); err == nil {
		err = v.awaitSaved(ctx, v.folded.load())
	}
	if err != nil && well.Err() != nil {
		return errMustWait(context.Cause(well))
	}
	return err
}

func (v *View) awaitSaved(ctx context.Context, seq uint64) error {
	if v.saved.load() < seq {
		v.hurry()
	}
	return v.saved.await(ctx, seq)
}

func (v *View) hurry() {
	select {
	case v.saveNow <- struct{}{}:
	default:
	}
}

// Lag says how far the file is behind the log.
func (v *View) Lag(ctx context.Context) (*v1.GetLagResponse, error) {
	head, err := v.repo.Log.Head(ctx)
	if err != nil {
		return nil, err
	}
	reached := min(v.Position(), head)
	return &v1.GetLagResponse{LogSequence: head, ViewSequence: reached, CommitsBehind: head - reached}, nil
}
