package report_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/protocol/template"
	"github.com/assize/assize/internal/repository"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store"
)

var benchProcesses = flag.Int("processes", 200_000, "how many processes BenchmarkReports covers")

// A bigLog is an engine with many processes under one protocol of three scored seats. One in 20
// runs, with two answers; each subject has a text of 300 bytes and four entries of metadata.
type bigLog struct {
	*Engine
	protocolID string
	campaigns  []string
	people     []*Client
	sources    [2]string // the protocol, and one with other bounds
}

func newBigLog(b *testing.B) *bigLog {
	e := Start(b, func(o *server.Options) { o.Logger = slog.New(slog.DiscardHandler) })
	l := &bigLog{Engine: e, people: e.Reviewers(300)}
	for i := range l.sources {
		l.sources[i] = Must(template.Expand("scored_panel", template.Options{Accept: []int{6 + i}}, nil))(b)
	}
	l.protocolID, l.campaigns = e.Publish(l.sources[0]), []string{e.Campaign(l.people...), e.Campaign(l.people...)}
	actors := []*ev.Actor{e.Admin.Actor(b)}
	for _, person := range l.people {
		actors = append(actors, person.Actor(b))
	}
	e.Stop()
	st := Must(store.Open(b.Context(), store.Options{Dir: e.Options.DataDir}))(b)
	repo := repository.New(st.Log(), e.Clock.Now)
	plan := Must(repo.Plan(b.Context(), l.protocolID))(b)
	var writers errgroup.Group
	writers.SetLimit(512)
	Must(0, repo.Directory.Current(b.Context(), func(dir *directory.State) error {
		for i := range *benchProcesses {
			writers.Go(func() error { return l.write(b.Context(), st.Log(), plan, dir, actors, i) })
		}
		return writers.Wait()
	}))(b)
	Must(0, st.Close())(b)
	began := time.Now()
	e.Restart()
	Must(e.Admin.GetStatistics(b.Context(), &v1.GetStatisticsRequest{Filter: &v1.ProcessFilter{SubjectId: "none"}}))(b)
	b.Logf("the view took %v to build, and %d bytes a process", time.Since(began), Must(os.Stat(filepath.Join(e.Options.DataDir, projection.File)))(b).Size()/int64(*benchProcesses))
	return l
}

// write decides the commands of one process, and appends them to the log without an engine. The
// first of the actors starts it.
func (l *bigLog) write(ctx context.Context, log *store.Log, plan *aggregate.Plan, dir *directory.State, actors []*ev.Actor, i int) (err error) {
	random, p := rand.New(rand.NewPCG(1, uint64(i))), aggregate.New(plan)
	start := aggregate.Start{DirectoryVersion: dir.Position(), Subject: &ev.Subject{
		Id: fmt.Sprint("s", i), Title: fmt.Sprint("The effect of one thing on another, part ", i), NoSubmitter: true, CampaignId: l.campaigns[min(1, i/10)],
		Fields:   []*ev.Field{{Name: "Abstract", Text: strings.Repeat("Some words. ", 25)}},
		Metadata: map[string]string{"label": fmt.Sprint(1 + random.IntN(10)), "year": "2020", "journal": "Journal of Things", "doi": fmt.Sprint("10.1000/", i)},
	}}
	name := events.Processes.Aggregate(start.ProcessID(plan.ID))
	var at repository.Position
	do := func(actor *ev.Actor, command aggregate.Command) {
		commit, data := &ev.Commit{Aggregate: name, Salt: make([]byte, events.SaltBytes), Time: timestamppb.New(l.Clock.Now()), Actor: actor}, []byte(nil)
		if err == nil {
			commit.Events, err = p.Decide(command, l.Clock.Now())
		}
		if err == nil {
			data, at.Head, err = at.Seal(commit)
		}
		if err == nil {
			at.Seq, err = log.Append(ctx, name, at.Seq, data)
			err = cmp.Or(err, p.Apply(commit))
		}
	}
	do(actors[0], start)
	for seat, who := range random.Perm(len(l.people))[:2+min(1, i%20)] {
		if err != nil {
			break
		}
		actor, id := actors[1+who], events.AssignmentID.Derive(name, fmt.Sprint(seat))
		facts := aggregate.PoolOf(plan.Node("panel").Review, p.Progress.Subject).Facts(dir, actor.UserId)
		do(actor, aggregate.Claim{NodeID: "panel", UserID: actor.UserId, AssignmentID: id, Facts: facts})
		do(actor, aggregate.Respond{AssignmentID: id, UserID: actor.UserId, Facts: facts, Answer: &ev.Answer{
			ResponseJson: fmt.Sprintf(`{"score":%d}`, 1+random.IntN(10)), RationaleMd: strings.Repeat("A reason. ", 10),
		}})
	}
	return err
}

// measure benchmarks a call. It reports how far the heap grew and, if the call covers some items, how many it does in a second.
func measure(b *testing.B, name string, items int, call func(b *testing.B)) {
	b.Run(name, func(b *testing.B) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		runtime.GC()
		metrics.Read(live)
		before, peak := live[0].Value.Uint64(), uint64(0)
		watching, stop := context.WithCancel(b.Context())
		var watcher sync.WaitGroup
		watcher.Go(func() {
			for ; watching.Err() == nil; time.Sleep(20 * time.Millisecond) {
				metrics.Read(live)
				peak = max(peak, before, live[0].Value.Uint64())
			}
		})
		for b.Loop() {
			call(b)
		}
		stop()
		watcher.Wait()
		b.ReportMetric(float64(peak-before)/(1<<20), "MiB")
		if items > 0 {
			b.ReportMetric(float64(items*b.N)/b.Elapsed().Seconds(), "items/s")
		}
	})
}

func drain[Message any](b *testing.B, stream interface{ Receive() (Message, error) }, take func(Message)) {
	for {
		message, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return
		}
		take(Must(message, err)(b))
	}
}

func BenchmarkReports(b *testing.B) {
	usual := debug.SetGCPercent(400) // as engine serve has it
	l, ctx, all := newBigLog(b), b.Context(), *benchProcesses
	filter := &v1.ProcessFilter{ProtocolId: l.protocolID}
	l.SetRoles(l.people[0], "reviewer", "auditor")
	for _, reader := range []struct {
		name string
		*Client
	}{{"auditor", l.Admin}, {"reviewer", l.people[0]}} {
		measure(b, reader.name+"/stats", all, func(b *testing.B) { Must(reader.GetStatistics(ctx, &v1.GetStatisticsRequest{}))(b) })
		measure(b, reader.name+"/agreement", all, func(b *testing.B) { Must(reader.GetAgreement(ctx, &v1.GetAgreementRequest{Filter: filter}))(b) })
		measure(b, reader.name+"/gold", all, func(b *testing.B) {
			Must(reader.GetAgreement(ctx, &v1.GetAgreementRequest{Filter: filter, Gold: "label"}))(b)
		})
		measure(b, reader.name+"/progress", 0, func(b *testing.B) {
			Must(reader.GetProgress(ctx, &v1.GetProgressRequest{CampaignId: l.campaigns[1]}))(b)
		})
		measure(b, reader.name+"/rank", 0, func(b *testing.B) { Must(reader.RankSubjects(ctx, &v1.RankSubjectsRequest{Filter: filter}))(b) })
		measure(b, reader.name+"/rank-of-10", 0, func(b *testing.B) {
			Must(reader.RankSubjects(ctx, &v1.RankSubjectsRequest{Filter: &v1.ProcessFilter{ProtocolId: l.protocolID, CampaignId: l.campaigns[0]}}))(b)
		})
		for name, filter := range map[string]*v1.ProcessFilter{
			"running": {Status: aggregate.Running}, "none": {Status: aggregate.Cancelled}, "oldest": {CampaignId: l.campaigns[0]}, "subject": {SubjectId: "s7"},
			"reviewer": {ReviewerUserId: l.people[1].ID, Status: aggregate.Cancelled}, "submitter": {SubmitterUserId: l.people[1].ID},
		} {
			measure(b, reader.name+"/list-"+name, 0, func(b *testing.B) { Must(reader.ListProcesses(ctx, &v1.ListProcessesRequest{Filter: filter}))(b) })
		}
	}
	l.benchmarkPages(b)
	for _, sheet := range []struct {
		table, format string
		rows          int
	}{{"results", "csv", all}, {"results", "jsonl", all}, {"results", "xlsx", all}, {"processes", "csv", all}, {"assignments", "csv", 3*all - all/20}} {
		measure(b, sheet.table+"."+sheet.format, sheet.rows, func(b *testing.B) {
			drain(b, Must(l.Admin.ExportTable(ctx, &v1.ExportTableRequest{Table: sheet.table, Format: sheet.format}))(b), func(*v1.ExportTableResponse) {})
		})
	}
	measure(b, "what-if", all-all/20, func(b *testing.B) {
		Must(l.Admin.WhatIf(ctx, &v1.WhatIfRequest{Filter: filter, UnderSource: l.sources[1]}))(b)
	})
	debug.SetGCPercent(usual)
	l.benchmarkOfflineAudit(b)
}

// benchmarkPages opens pages as an auditor, and as one who also reviews.
func (l *bigLog) benchmarkPages(b *testing.B) {
	for reader, client := range map[string]*Client{"auditor": l.User("Auditor", "auditor"), "reviewer": l.people[0]} {
		_, cookie := l.SignIn(client)
		for name, path := range map[string]string{
			"progress": "/progress", "progress-campaign": "/progress?campaign=" + l.campaigns[1], "list": "/audit", "running": "/audit?status=running",
			"accepted": "/audit?outcome=accept&campaign=" + l.campaigns[1], "reviewer": "/audit?reviewer=Reviewer+7",
			"search-rare": "/audit?search=part+12345", "search-common": "/audit?search=effect", "search-none": "/audit?search=nothing",
		} {
			measure(b, reader+"/page-"+name, 0, func(b *testing.B) {
				WantResponse(b, http.MethodGet, l.URL()+path, "", http.StatusOK, "</html>", "Cookie", cookie)
			})
		}
	}
}

// benchmarkOfflineAudit audits an export of the log, with the engine stopped.
func (l *bigLog) benchmarkOfflineAudit(b *testing.B) {
	file, commits := Must(os.Create(filepath.Join(b.TempDir(), "log")))(b), 0
	defer file.Close()
	drain(b, Must(l.Admin.ExportLog(b.Context(), new(v1.ExportLogRequest)))(b), func(piece *v1.ExportLogResponse) {
		Must(file.Write(piece.Chunk))(b)
		commits = int(piece.Commits)
	})
	trust := publiclog.Trust{Key: l.Keys().Keys[0].PublicKey}
	l.Stop()
	measure(b, "offline-audit", commits, func(b *testing.B) {
		scratch := Must(os.Create(filepath.Join(b.TempDir(), "scratch")))(b)
		defer scratch.Close()
		Must(0, Must(audit.OpenExport(io.NewSectionReader(file, 0, math.MaxInt64), trust))(b).Audit(nil, scratch, func(report *v1.AuditLogResponse) error {
			if len(report.Findings) > 0 {
				return fmt.Errorf("the audit found %v", report.Findings[0])
			}
			return nil
		}))(b)
	})
}
