package projection

import (
	"context"
	"database/sql"
	"iter"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
)

// busySubjects selects the subjects on which a process or a run is running, or is about to. Status 1
// means running in both tables.
const busySubjects = `SELECT subject_id FROM processes INDEXED BY processes_due WHERE next_due IS NOT NULL` + pendingSubjects

// sharedBusySubjects is busySubjects without those that have nothing but one running process. Only
// on the rest can a process that has ended be in outline.
const sharedBusySubjects = `SELECT subject_id FROM processes INDEXED BY processes_shared WHERE shared AND status = 1` + pendingSubjects

const pendingSubjects = ` UNION ALL SELECT subject_id FROM stalled CROSS JOIN processes USING (id) UNION ALL SELECT subject_id FROM runs WHERE status = 1`

// A condition is SQL for a WHERE clause, with its arguments.
type condition struct {
	sql  string
	args []any
}

func (c condition) and(sql string, args ...any) condition {
	return condition{c.sql + ` AND ` + sql, slices.Concat(c.args, args)}
}

// selects returns the condition that a row of processes, under an alias, matches a filter.
func selects(alias string, filter *v1.ProcessFilter) condition {
	where := condition{sql: `1`}
	if filter.GetStatus() != 0 {
		where = where.and(alias+`.status = ?`, int32(filter.Status))
	}
	if filter.GetOutcome() != 0 {
		where = where.and(alias+`.outcome = ?`, int32(filter.Outcome))
	}
	if filter.GetCurrentOnly() {
		where = where.and(alias + `.replaced_by = ''`)
	}
	for _, wanted := range []struct{ sql, value string }{
		{alias + `.campaign_id = ?`, filter.GetCampaignId()},
		{alias + `.submitter = ?`, filter.GetSubmitterUserId()},
		{alias + `.protocol_id = ?`, filter.GetProtocolId()},
		{alias + `.seq IN (SELECT seq FROM processes WHERE subject_id = ?)`, filter.GetSubjectId()},
		{`EXISTS (SELECT 1 FROM assignments INDEXED BY assignments_process WHERE user_id = ? AND process = ` + alias + `.seq)`, filter.GetReviewerUserId()},
	} {
		if wanted.value != "" {
			where = where.and(wanted.sql, wanted.value)
		}
	}
	switch key := searchKey(filter.GetSearch()); {
	case filter.GetSearch() == "":
	case key == "":
		where = where.and(`0`) // or a blank search would select everything for a cancellation
	case partOfID.MatchString(key):
		where = where.and(`(instr(`+alias+`.search, ?) OR instr(`+alias+`.id, ?))`, key, key)
	default:
		where = where.and(`instr(`+alias+`.search, ?)`, key)
	}
	return where
}

// partOfID matches what is looked for in processes' ids too. Anything shorter is in many by chance.
var partOfID = regexp.MustCompile(`^[a-z0-9_]{5,}$`)

// searchKey makes two spellings equal if they differ only in case, accents, width or white space.
func searchKey(text string) string {
	text = strings.Map(func(r rune) rune {
		if (r >= '\u0300' && r <= '\u036f') || unicode.Is(unicode.Cf, r) { // accents, and joiners
			return -1
		}
		return r
	}, norm.NFKD.String(text))
	return norm.NFC.String(cases.Fold().String(strings.Join(strings.Fields(text), " ")))
}

// listing is the table of processes as p, read through the index that holds all that a filter tests.
const listing = `processes p INDEXED BY listing`

// mayMatch returns a condition that holds for every process that matches a filter as the reader sees
// it, and for few others. Seen.matches is exact.
func (l *Lens) mayMatch(filter *v1.ProcessFilter) condition {
	running := l.reader.SightOf(&v1.Process{Status: aggregate.Running}, access.Standing{})
	switch {
	case !running.Allows(filter):
		return selects("p", filter).and(`p.status != 1`)
	case l.stranger || filter.GetStatus() != aggregate.Running:
		return selects("p", filter)
	}
	anyStatus := proto.CloneOf(filter)
	anyStatus.Status = 0
	return selects("p", anyStatus).and(`(p.status = 1 OR (p.shared AND p.subject_id IN (` + sharedBusySubjects + `)))`)
}

// rowColumns are those that scanWholeRow reads.
const rowColumns = `p.seq, NOT p.shared, p.replaced_by, p.votes, p.progress`

func scanWholeRow(rows *sql.Rows) (Row, error) {
	row, encoded := Row{Progress: new(v1.Process)}, sql.RawBytes{}
	if err := rows.Scan(&row.Seq, &row.alone, &row.replacedBy, &row.votes, &encoded); err != nil {
		return row, err
	}
	return row, proto.Unmarshal(encoded, row.Progress)
}

// pages yields the processes that meet a condition, some at a time and newest first, starting below
// the sequence before, or at the newest if that is 0. If the condition asks for a reviewer, naming
// them spares a look at everyone else's processes.
func (v *View) pages(ctx context.Context, where condition, reviewerID string, before uint64) iter.Seq2[[]Row, error] {
	from, order := listing, `p.seq`
	if reviewerID != "" {
		from, order = `assignments a INDEXED BY assignments_process CROSS JOIN `+listing+` ON p.seq = a.process`, `a.process`
		where = where.and(`a.user_id = ?`, reviewerID)
	}
	query := `SELECT ` + rowColumns + ` FROM ` + from + ` WHERE ` + where.sql + ` AND ` + order + ` < ?` +
		` GROUP BY ` + order + ` ORDER BY ` + order + ` DESC LIMIT ` + strconv.Itoa(rowsPerRead)
	if before == 0 || before > math.MaxInt64 {
		before = math.MaxInt64
	}
	return func(yield func([]Row, error) bool) {
		for next := before; ; {
			page, err := collect(scanAll(ctx, v.db, query, append(slices.Clip(where.args), next), scanWholeRow))
			if !yield(page, err) || len(page) < rowsPerRead {
				return
			}
			next = page[len(page)-1].Seq
		}
	}
}

// rowsAt yields the processes that have one of some sequences and meet a condition.
func (v *View) rowsAt(ctx context.Context, where condition, seqs []uint64) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for some := range slices.Chunk(seqs, rowsPerRead-1) { // a page that is not full is the last
			for page, err := range v.pages(ctx, where.and(`p.seq `+among, listOf(some)), "", 0) {
				if err != nil {
					yield(Row{}, err)
					return
				}
				for _, row := range page {
					if !yield(row, nil) {
						return
					}
				}
			}
		}
	}
}
