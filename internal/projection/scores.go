package projection

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"math/big"
	"slices"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/paging"
	"github.com/assize/assize/internal/protocol"
)

type scoreRow struct {
	process                    uint64
	node                       int
	protocolID, subjectID, key string
}

func (p *tracked) scoreRows() ([]scoreRow, error) {
	if len(p.plan.Thresholds()) == 0 {
		return nil, nil
	}
	ballot, err := ballotOf(p.plan, p.progress, p.votes)
	if err != nil {
		return nil, err
	}
	return scoreRowsOf(p.seq, ballot), nil
}

func scoreRowsOf(seq uint64, ballot aggregate.Ballot) (rows []scoreRow) {
	for _, node := range ballot.Plan.Thresholds() {
		rows = append(rows, scoreRow{seq, node.Index, ballot.Progress.ProtocolId, ballot.Progress.Subject.Id, string(scoreKey(ballot.Score(node)))})
	}
	return rows
}

func (b *batch) writeScores(ctx context.Context, tx *sql.Tx) error {
	return execEach(ctx, tx, b.scores, `INSERT INTO scores VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET key = excluded.key`,
		func(stmt *sql.Stmt, row *scoreRow) (sql.Result, error) {
			return stmt.ExecContext(ctx, row.process, row.node, row.protocolID, row.subjectID, []byte(row.key))
		})
}

// noScore is the key of a node without a value. It sorts before every other.
var noScore = []byte{0}

// scoreKey returns bytes that sort as exact values do, highest first. After the sign they are the terms
// of the value's continued fraction, each with its length, and a last term that stands for infinity.
// A larger term makes the value larger and smaller by turns, so every other one is inverted.
func scoreKey(exact string) []byte {
	value, ok := new(big.Rat).SetString(exact)
	if !ok {
		return noScore
	}
	key, invert := []byte{1}, true
	if value.Sign() < 0 {
		key, invert = []byte{2}, false
	}
	for above, below := new(big.Int).Abs(value.Num()), new(big.Int).Set(value.Denom()); ; invert = !invert {
		term, ended := []byte{0xff, 0xff}, below.Sign() == 0
		if !ended {
			whole, rest := new(big.Int).QuoRem(above, below, new(big.Int))
			term, above, below = append(binary.BigEndian.AppendUint16(nil, uint16(len(whole.Bytes()))), whole.Bytes()...), below, rest
		}
		for _, b := range term {
			if invert {
				b = ^b
			}
			key = append(key, b)
		}
		if ended {
			return key
		}
	}
}

// A rankCursor is the last subject of a page of a ranking.
type rankCursor struct {
	Key         []byte
	SubjectID   string
	Seq         uint64
	Place, Rank uint32
}

// Rank returns one page of the filter's current processes, by the value of a threshold of the filter's
// protocol: the highest first, and equal ones in the order of their subjects' ids. The reader must be an auditor.
func (s *Survey) Rank(ctx context.Context, plan *aggregate.Plan, node *protocol.Node, withRunning bool, request paging.Request) (*v1.RankSubjectsResponse, error) {
	at := rankCursor{Key: append(bytes.Clone(noScore), 0)}
	if token := request.GetPageToken(); token != "" {
		if decoded, err := base64.RawURLEncoding.DecodeString(token); err != nil || json.Unmarshal(decoded, &at) != nil || at.Place == 0 {
			return nil, paging.ErrToken()
		}
	}
	closed, counted := s.closed(s.showsResults), `p.replaced_by = '' AND p.status != 1`
	if withRunning {
		counted = `p.replaced_by = ''`
	}
	db, open := s.lens.view.db, s.open("p", s.filter, closed)
	response := &v1.RankSubjectsResponse{NodeId: node.ID, LeftOut: new(v1.LeftOut)}
	err := db.QueryRowContext(ctx, `SELECT count(*) FILTER (WHERE p.replaced_by = ''), count(*) FILTER (WHERE p.replaced_by != '')
		FROM `+listing+` WHERE NOT (`+counted+`) AND `+open.sql, open.args...).Scan(&response.LeftOut.Running, &response.LeftOut.Replaced)
	if err != nil {
		return nil, err
	}
	for row, err := range s.lens.view.rowsAt(ctx, s.lens.mayMatch(s.filter).and(`p.seq < ?`, s.before), closed) {
		if err != nil {
			return nil, err
		}
		if seen := s.see(row); seen.matches(s.filter) && seen.Counts(response.LeftOut) {
			response.LeftOut.Running++ // it has ended since the survey began
		}
	}

	scored, ranked, err := s.scored(ctx, open.and(counted))
	if err != nil {
		return nil, err
	}
	ranked = ranked.and(`s.protocol_id = ? AND s.node = ?`, plan.ID, node.Index)
	unranked := ranked.and(`s.key = ?`, noScore)
	if err := db.QueryRowContext(ctx, `SELECT count(*)`+scored+unranked.sql, unranked.args...).Scan(&response.Unranked); err != nil {
		return nil, err
	}
	size, rest := paging.Size(request.GetPageSize()), ranked.and(`(s.key, s.subject_id, s.process) > (?, ?, ?)`, at.Key, at.SubjectID, at.Seq)
	page, err := collect(scanAll(ctx, db, `SELECT `+rowColumns+scored+rest.sql+` ORDER BY s.key, s.subject_id, s.process LIMIT ?`, append(rest.args, size+1), scanWholeRow))
	if err != nil {
		return nil, err
	}
	for _, row := range page[:min(size, len(page))] {
		ballot, err := ballotOf(plan, row.Progress, row.votes)
		if err != nil {
			return nil, err
		}
		subject := rankedSubject(ballot, node)
		key := scoreKey(subject.Aggregate)
		if at.Place++; !bytes.Equal(key, at.Key) {
			at.Rank = at.Place
		}
		at.Key, at.SubjectID, at.Seq, subject.Rank = key, subject.SubjectId, row.Seq, at.Rank
		response.Subjects = append(response.Subjects, subject)
	}
	if len(page) > size {
		encoded, _ := json.Marshal(at) // it has nothing that cannot be encoded
		response.NextPageToken = base64.RawURLEncoding.EncodeToString(encoded)
	}
	return response, nil
}

// fewToRank is the number of processes below which it is quicker to sort them than to walk the index
// of all scores. Tests lower it.
var fewToRank = 5000

// scored returns a FROM clause that joins processes as p to their scores as s, up to its WHERE, and
// a condition that selects the same processes as the given one.
func (s *Survey) scored(ctx context.Context, where condition) (string, condition, error) {
	seqs, err := columnOf[uint64](ctx, s.lens.view.db, `SELECT p.seq FROM `+listing+` WHERE `+where.sql+` LIMIT ?`, append(slices.Clip(where.args), fewToRank)...)
	if len(seqs) < fewToRank {
		return ` FROM ` + listing + ` CROSS JOIN scores s ON s.process = p.seq WHERE `, where.and(`p.seq `+among, listOf(seqs)), err
	}
	return ` FROM scores s INDEXED BY scores_ranked CROSS JOIN ` + listing + ` ON p.seq = s.process WHERE `, where, err
}

func rankedSubject(ballot aggregate.Ballot, node *protocol.Node) *v1.RankedSubject {
	progress := ballot.Progress
	subject := &v1.RankedSubject{
		ProcessId: progress.Id, SubjectId: progress.Subject.Id, SubjectTitle: progress.Subject.Title,
		Aggregate: ballot.Score(node), Status: progress.Status, Outcome: progress.Outcome,
	}
	if exact, ok := new(big.Rat).SetString(subject.Aggregate); ok {
		subject.Value, _ = exact.Float64()
	}
	for _, vote := range ballot.Votes {
		if vote.Assignment.NodeId == node.Reduce.Inputs[0] {
			subject.Answers++
		}
	}
	return subject
}
