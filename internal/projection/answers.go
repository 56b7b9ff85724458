package projection

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/protocol"
)

// maxRecalledBytes ends a read of answers early, at the next process.
const maxRecalledBytes = 4 << 20

// texts are rows of the tables said and metadata, which never change once written.
type texts struct {
	said     []saidRow
	metadata []metadataRow
	bytes    int
}

type saidRow struct {
	process uint64
	place   int
	event   []byte
}

type metadataRow struct {
	process    uint64
	name, text string
}

func scanMetadata(rows *sql.Rows) (row metadataRow, err error) {
	err = rows.Scan(&row.process, &row.name, &row.text)
	return row, err
}

// take queues a commit's texts, and adds its votes to the process's. progress includes the commit.
func (t *texts) take(process *tracked, progress *v1.Process, commit *ev.Commit) error {
	for _, event := range commit.Events {
		for name, text := range event.GetProcessStarted().GetSubject().GetMetadata() {
			t.metadata, t.bytes = append(t.metadata, metadataRow{process.seq, name, text}), t.bytes+len(name)+len(text)
		}
		id, answer := aggregate.Said(event)
		if id == "" {
			continue
		}
		encoded, err := proto.Marshal(event)
		if err != nil {
			return err
		}
		place := slices.IndexFunc(progress.Assignments, func(assignment *v1.Assignment) bool { return assignment.Id == id })
		t.said, t.bytes = append(t.said, saidRow{process.seq, place, encoded}), t.bytes+len(encoded)
		if answer != nil {
			process.votes = appendVote(process.votes, place, process.plan.VoteOf(progress.Assignments[place], answer))
		}
	}
	return nil
}

func (t *texts) writeTexts(ctx context.Context, tx *sql.Tx) error {
	err := execEach(ctx, tx, t.said, `INSERT INTO said VALUES (?, ?, ?)`, func(stmt *sql.Stmt, row *saidRow) (sql.Result, error) {
		return stmt.ExecContext(ctx, row.process, row.place, row.event)
	})
	if err != nil {
		return err
	}
	return execEach(ctx, tx, t.metadata, `INSERT INTO metadata VALUES (?, ?, ?)`, func(stmt *sql.Stmt, row *metadataRow) (sql.Result, error) {
		return stmt.ExecContext(ctx, row.process, row.name, row.text)
	})
}

// appendVote adds a vote to a process's column of votes: the place of its assignment, its provider,
// its model and its values, each in protobuf's form without a tag.
func appendVote(votes []byte, place int, vote aggregate.Vote) []byte {
	votes = protowire.AppendVarint(votes, uint64(place))
	for _, text := range append([]string{vote.Model.Provider, vote.Model.Model}, vote.Values...) {
		votes = protowire.AppendString(votes, text)
	}
	return votes
}

// ballotOf reads a process's column of votes.
func ballotOf(plan *aggregate.Plan, progress *v1.Process, votes []byte) (aggregate.Ballot, error) {
	byPlace := make([]aggregate.Vote, len(progress.Assignments))
	for len(votes) > 0 {
		place, size := protowire.ConsumeVarint(votes)
		if size < 0 || place >= uint64(len(byPlace)) {
			return aggregate.Ballot{}, errDamaged("votes that " + progress.Id + " lacks")
		}
		assignment := progress.Assignments[place]
		parts := make([]string, 2+len(plan.FieldsRead(assignment.NodeId)))
		for i := 0; i < len(parts) && size >= 0; i++ {
			votes = votes[size:]
			parts[i], size = protowire.ConsumeString(votes)
		}
		if size < 0 {
			return aggregate.Ballot{}, errDamaged("an unreadable vote of " + progress.Id)
		}
		votes, byPlace[place] = votes[size:], aggregate.Vote{Assignment: assignment, Model: protocol.Model{Provider: parts[0], Model: parts[1]}, Values: parts[2:]}
	}
	return aggregate.Ballot{Plan: plan, Progress: progress, Votes: slices.DeleteFunc(byPlace, func(vote aggregate.Vote) bool { return vote.Assignment == nil })}, nil
}

func errDamaged(has string) error {
	return fmt.Errorf("the view has %s; stop the server and delete %s", has, File)
}

// among is SQL that tests whether a value is in a list. Its argument comes from listOf.
const among = `IN (SELECT value FROM json_each(?))`

func listOf(seqs []uint64) string {
	encoded, _ := json.Marshal(append([]uint64{}, seqs...)) // numbers always encode
	return string(encoded)
}

// recall returns the first processes of rows with their answers and metadata: as many as fit in
// maxRecalledBytes, and at least one. The rows must be newest first.
func (v *View) recall(ctx context.Context, db querier, rows []Row) ([]*aggregate.Process, error) {
	seqs := make([]uint64, len(rows))
	for i, row := range rows {
		seqs[i] = row.Seq
	}
	said, bytes := map[uint64][]*ev.Event{}, 0
	for row, err := range scanAll(ctx, db, `SELECT process, event FROM said WHERE process `+among+` ORDER BY process DESC`, []any{listOf(seqs)},
		func(rows *sql.Rows) (row saidRow, err error) {
			err = rows.Scan(&row.process, (*sql.RawBytes)(&row.event))
			return row, err
		}) {
		if err != nil {
			return nil, err
		}
		if bytes > maxRecalledBytes && said[row.process] == nil {
			seqs = seqs[:slices.Index(seqs, row.process)]
			break
		}
		event := new(ev.Event)
		if err := proto.Unmarshal(row.event, event); err != nil {
			return nil, errDamaged("an unreadable answer")
		}
		said[row.process], bytes = append(said[row.process], event), bytes+len(row.event)
	}
	metadata := map[uint64]map[string]string{}
	for row, err := range scanAll(ctx, db, `SELECT process, name, text FROM metadata WHERE process `+among, []any{listOf(seqs)}, scanMetadata) {
		if err != nil {
			return nil, err
		}
		if metadata[row.process] == nil {
			metadata[row.process] = map[string]string{}
		}
		metadata[row.process][row.name] = row.text
	}
	processes := make([]*aggregate.Process, len(seqs))
	for i, seq := range seqs {
		plan, err := v.repo.Plan(ctx, rows[i].Progress.ProtocolId)
		if err != nil {
			return nil, err
		}
		processes[i] = aggregate.Recall(plan, rows[i].Progress, metadata[seq], said[seq])
	}
	return processes, nil
}

// labels returns the named entry of each process's metadata, by the process's sequence. If no entry
// has exactly that name, it takes one whose name differs only in the case of ASCII letters.
func (v *View) labels(ctx context.Context, name string, page []Seen) (map[uint64]string, error) {
	if name == "" {
		return nil, nil
	}
	labels, seqs := make(map[uint64]string, len(page)), make([]uint64, len(page))
	for i, seen := range page {
		seqs[i] = seen.Seq
	}
	for row, err := range scanAll(ctx, v.db, `SELECT process, name, text FROM metadata WHERE name = ? COLLATE NOCASE AND process `+among, []any{name, listOf(seqs)}, scanMetadata) {
		if err != nil {
			return nil, err
		}
		if row.name == name || labels[row.process] == "" {
			labels[row.process] = row.text
		}
	}
	return labels, nil
}
