package audit_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/aggregatetest"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/audit/publiclog/publiclogtest"
	"github.com/assize/assize/internal/events"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/schemas"
)

func keyOf(seed byte) *directory.Key {
	return directory.NewKey(ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize)))
}

var (
	engineKey = keyOf(1)
	paper     = bytes.Repeat([]byte("A long paper. "), 30_000)
	paperHash = func() string { sum := sha256.Sum256(paper); return hex.EncodeToString(sum[:]) }()
)

func verdict(word string) *ev.Answer {
	return &ev.Answer{ResponseJson: `{"verdict":"` + word + `"}`, RationaleMd: "Checked <it> & more."}
}

// decided has these commits: 1 start; 2, 3 ana's claim and lapse; 4, 5 her claim
// and pass; 6, 7 ben's fail; 8, 9 cy's uncertain; 10, 11 the expert's fail.
func decided(t *testing.T) *aggregatetest.Run {
	t.Helper()
	source, err := schemas.Examples.ReadFile("examples/escalation.yaml")
	if err != nil {
		t.Fatal(err)
	}
	run := aggregatetest.Start(t, aggregatetest.Plan(t, string(source)), &ev.Subject{
		Id: "s", Title: "S", SubmitterUserId: "sam", CampaignId: "spring",
		Artifacts: []*ev.Artifact{{Key: "paper", MediaType: "text/plain", Sha256: paperHash, Size: uint64(len(paper))}},
	})
	if err := run.Claim("panel", "ana"); err != nil {
		t.Fatal(err)
	}
	run.Wait(25 * time.Hour)
	run.Review("panel", "ana", verdict("pass"))
	run.Review("panel", "ben", verdict("fail"))
	run.Review("panel", "cy", verdict("uncertain"))
	run.Review("expert", "dee", verdict("fail"))
	return run
}

// signed seals commits into a correct chain and signs it, as an operator could.
func signed(t *testing.T, run *aggregatetest.Run, commits []*ev.Commit) (*v1.Record, events.Head) {
	t.Helper()
	var head events.Head
	listed := make([]*v1.RecordCommit, len(commits))
	for i, commit := range commits {
		stored, next, err := head.Seal(commit)
		if err != nil {
			t.Fatal(err)
		}
		listed[i], head = &v1.RecordCommit{Stored: stored, Readable: commit}, next
	}
	record, err := audit.NewRecord(run.Process, listed)
	if err != nil {
		t.Fatal(err)
	}
	sign(t, record, directory.Keys{{PublicKey: engineKey.Public}}, engineKey)
	return record, head
}

// sign puts a record's commits in a log among others, and proves and signs it.
func sign(t *testing.T, record *v1.Record, keys directory.Keys, key *directory.Key) {
	t.Helper()
	stored := slices.Repeat([][]byte{[]byte("another commit")}, 300)
	for i, commit := range record.Commits {
		stored[20*i] = commit.Stored
	}
	checkpoint, tiles := publiclogtest.Log(t, directory.FirstOrigin(engineKey.Public), key, stored)
	record.Proof = Must(checkpoint.Prove(int64(20*len(record.Commits)-20), tiles))(t)
	audit.Sign(record, keys, key)
}

func written(t *testing.T, record *v1.Record, files ...audit.File) string {
	t.Helper()
	var text strings.Builder
	if err := audit.WriteRecord(&text, record, files); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func verifyText(text, key string) (*audit.Verified, error) {
	parsed, err := audit.ReadRecord(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return audit.Verify(parsed, publiclog.Trust{Key: key})
}

// failsAt checks that verifying names one of the commits.
func failsAt(t *testing.T, what string, record *v1.Record, why string, commits ...int) {
	t.Helper()
	_, err := verifyText(written(t, record), engineKey.Public)
	if difference, ok := errors.AsType[*audit.Difference](err); !ok || !slices.Contains(commits, int(difference.Commit)) || !strings.Contains(err.Error(), why) {
		t.Errorf("%s: got %v, want a failure at commit %v with %q", what, err, commits, why)
	}
}

func TestEveryCommitChangedDroppedMovedOrAddedIsNamed(t *testing.T) {
	run := decided(t)
	sound, head := signed(t, run, run.Commits())
	if verified, err := verifyText(written(t, sound), engineKey.Public); err != nil || verified.Commits != 11 {
		t.Fatalf("the sound record gives %v, %v", verified, err)
	}
	for i := range sound.Commits {
		tamper := func(what, why string, change func(commits []*v1.RecordCommit) []*v1.RecordCommit, at ...int) {
			record := proto.CloneOf(sound)
			record.Commits = change(record.Commits)
			failsAt(t, fmt.Sprint(what, " commit ", i+1), record, why, at...)
		}
		tamper("change the readable form of", "readable", func(c []*v1.RecordCommit) []*v1.RecordCommit {
			c[i].Readable.Salt[0]++
			return c
		}, i+1)
		tamper("change the bytes of", "", func(c []*v1.RecordCommit) []*v1.RecordCommit {
			c[i].Stored[len(c[i].Stored)-1]++
			return c
		}, i+1, i+2)
		tamper("change both forms of", "hash", func(c []*v1.RecordCommit) []*v1.RecordCommit {
			c[i].Readable.Salt[0]++
			c[i].Stored, _ = proto.Marshal(c[i].Readable)
			return c
		}, i+1, i+2)
		tamper("drop", "missing", func(c []*v1.RecordCommit) []*v1.RecordCommit { return slices.Delete(c, i, i+1) }, i+1)
		tamper("swap with the next", "out of order", func(c []*v1.RecordCommit) []*v1.RecordCommit {
			next := (i + 1) % len(c)
			c[i], c[next] = c[next], c[i]
			return c
		}, i+1, 1)
		tamper("append, well chained,", "after the signed head", func(c []*v1.RecordCommit) []*v1.RecordCommit {
			again := proto.CloneOf(c[i].Readable)
			stored, _, _ := head.Seal(again)
			return append(c, &v1.RecordCommit{Stored: stored, Readable: again})
		}, 12)
	}
}

func TestAForgeryThatIsRehashedAndResignedBreaksTheRules(t *testing.T) {
	run := decided(t)
	for name, forgery := range map[string]struct {
		forge func(c []*ev.Commit) []*ev.Commit
		why   string
		at    int
	}{
		"a wrong outcome": {func(c []*ev.Commit) []*ev.Commit {
			c[10].Events[len(c[10].Events)-1].GetProcessEnded().Outcome = ev.Outcome_OUTCOME_ACCEPT
			return c
		}, "where the rules give", 11},
		"a changed vote": {func(c []*ev.Commit) []*ev.Commit {
			c[6].Events[0].GetResponseSubmitted().Answer = verdict("pass")
			return c
		}, "where the rules give", 9},
		"the submitter's own vote": {func(c []*ev.Commit) []*ev.Commit {
			c[5].Actor.UserId, c[5].Events[0].GetSeatClaimed().UserId, c[6].Actor.UserId = "sam", "sam", "sam"
			return c
		}, "not_eligible", 6},
		"an outsider's vote": {func(c []*ev.Commit) []*ev.Commit {
			c[6].Events[0].GetResponseSubmitted().Facts.InCampaign = false
			return c
		}, "not_eligible", 7},
		"an answer after a recorded lapse": {func(c []*ev.Commit) []*ev.Commit {
			c[4].Events[0].GetResponseSubmitted().AssignmentId = c[1].Events[0].GetSeatClaimed().AssignmentId
			return slices.Delete(c, 3, 4)
		}, "claim_lapsed", 4},
		"an answer after a lapse that was left out": {func(c []*ev.Commit) []*ev.Commit {
			c[4].Events[0].GetResponseSubmitted().AssignmentId = c[1].Events[0].GetSeatClaimed().AssignmentId
			return slices.Delete(c, 2, 4)
		}, "had fallen due", 3},
		"a lapse before its time": {func(c []*ev.Commit) []*ev.Commit {
			c[2].Time = c[1].Time
			return c
		}, "the rules give none", 3},
		"a longer hold": {func(c []*ev.Commit) []*ev.Commit {
			c[3].Events[0].GetSeatClaimed().HoldUntil.Seconds++
			return c
		}, "where the rules give", 4},
		"an answer that fails the rubric": {func(c []*ev.Commit) []*ev.Commit {
			c[4].Events[0].GetResponseSubmitted().Answer.RationaleMd = ""
			return c
		}, "invalid_response", 5},
		"an answer for someone else": {func(c []*ev.Commit) []*ev.Commit {
			c[4].Actor.UserId = "ben"
			return c
		}, "no_claim", 5},
		"time that runs backwards": {func(c []*ev.Commit) []*ev.Commit {
			c[4].Time = timestamppb.New(c[3].Time.AsTime().Add(-time.Second))
			return c
		}, "its time", 5},
		"another subject": {func(c []*ev.Commit) []*ev.Commit {
			c[0].Events[0].GetProcessStarted().Subject.Id = "t"
			return c
		}, "belong to process", 1},
	} {
		record, _ := signed(t, run, forgery.forge(run.Commits()))
		failsAt(t, name, record, forgery.why, forgery.at)
	}
}

func TestNothingElseInARecordCanChangeButItsLayout(t *testing.T) {
	run := decided(t)
	record, _ := signed(t, run, run.Commits())
	text := written(t, record, audit.File{SHA256: paperHash, Open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(paper)), nil }})
	var generic any
	if err := json.Unmarshal([]byte(text), &generic); err != nil {
		t.Fatal(err)
	}
	sorted, _ := json.Marshal(generic) // compact, with sorted keys and other escapes
	for _, layout := range []string{text, string(sorted), strings.ReplaceAll(text, "\n", "\r\n")} {
		if verified, err := verifyText(layout, engineKey.Public); err != nil || verified.Files != 1 {
			t.Fatalf("got %v, %v", verified, err)
		}
	}
	empty := sha256.Sum256(nil)
	for _, change := range [][3]string{
		{`"outcome": "OUTCOME_REJECT"`, `"outcome": "OUTCOME_ACCEPT"`, "signature"},
		{`"k": 2`, `"k": 3`, "the protocol was changed"},
		{`"id": "rpt_`, `"id": "rpt_1`, "commit 1"},
		{`"process_id": "rpr_`, `"process_id": "rpr_1`, "signature"},
		{`"format"`, `"outcome": "OUTCOME_ACCEPT", "format"`, "twice"},
		{`"format"`, `"note": "approved", "format"`, "note"},
		{`assize.record/v2`, `assize.record/v3`, "format"},
		{`assize.record/v2`, `assize.record/v1`, "signature"},
		{`index 200`, `index 201`, "signature"},
		{`"QSBsb25n`, `"QSBsb25m`, "do not have that hash"},
		{`"materials": [`, fmt.Sprintf(`"materials": [{"sha256": "%x", "chunks": []},`, empty), "no commit names"},
		{"\n}\n", "", "cut short"},
		{"\n}\n", "}{}", "follows its end"},
	} {
		if _, err := verifyText(strings.Replace(text, change[0], change[1], 1), engineKey.Public); err == nil || !strings.Contains(err.Error(), change[2]) {
			t.Errorf("with %s: got %v, want %q", change[1], err, change[2])
		}
	}
}

func TestARecordVerifiesOnlyUnderAKeyThatLeadsToItsSigner(t *testing.T) {
	run := decided(t)
	record, _ := signed(t, run, run.Commits())
	second, stranger := keyOf(2), keyOf(3)
	first := &ev.KeyAdded{PublicKey: engineKey.Public}
	for name, c := range map[string]struct {
		keys            directory.Keys
		signer, trusted *directory.Key
		valid           bool
	}{
		"the first key, after a rotation":      {directory.Keys{first, engineKey.Endorse(second)}, second, engineKey, true},
		"the new key":                          {directory.Keys{first, engineKey.Endorse(second)}, second, second, true},
		"a key that was since replaced":        {directory.Keys{first, engineKey.Endorse(second)}, engineKey, second, false},
		"another engine's key":                 {directory.Keys{first}, engineKey, stranger, false},
		"a signer who is not endorsed":         {directory.Keys{first, {PublicKey: stranger.Public}}, stranger, engineKey, false},
		"a signer who endorses themselves":     {directory.Keys{first, stranger.Endorse(stranger)}, stranger, engineKey, false},
		"a signer who endorses the engine":     {directory.Keys{{PublicKey: stranger.Public}, stranger.Endorse(engineKey)}, stranger, engineKey, false},
		"a signer who is not among those keys": {directory.Keys{first}, stranger, engineKey, false},
	} {
		sign(t, record, c.keys, c.signer)
		if _, err := verifyText(written(t, record), c.trusted.Public); (err == nil) != c.valid {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestASignedRecordFailsIfItsEndingOrItsProofIsWrong(t *testing.T) {
	run := decided(t)
	sound, _ := signed(t, run, run.Commits())
	resigned := func(change func(*v1.Record)) error {
		record := proto.CloneOf(sound)
		change(record)
		audit.Sign(record, record.Keys, engineKey)
		_, err := verifyText(written(t, record), engineKey.Public)
		return err
	}
	for want, change := range map[string]func(*v1.Record){
		"its commits give":            func(r *v1.Record) { r.Outcome = ev.Outcome_OUTCOME_ACCEPT },
		"does not end with a check":   func(r *v1.Record) { r.Proof = "" },
		"does not lead":               func(r *v1.Record) { r.Proof = strings.Replace(r.Proof, "index 200", "index 180", 1) },
		"what version 1 did not":      func(r *v1.Record) { r.Format, r.Proof = "assize.record/v1", "" },
		"changed after it was signed": func(r *v1.Record) { r.Proof = strings.Replace(r.Proof, "\n300\n", "\n301\n", 1) },
	} {
		if err := resigned(change); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	padded := proto.CloneOf(sound)
	padded.Proof = strings.Replace(padded.Proof, "index 200", "index 0200", 1)
	if audit.Sign(padded, padded.Keys, engineKey); Must(verifyText(written(t, padded), engineKey.Public))(t).Included.Index != 200 {
		t.Error("the index that is reported is not the one that was proved")
	}
	lines, flipped := strings.Split(sound.Proof, "\n"), 0
	for i, line := range lines {
		if hash, err := tlog.ParseHash(line); err == nil {
			hash[i]++
			flipped++
			if resigned(func(r *v1.Record) { r.Proof = strings.Replace(r.Proof, line, hash.String(), 1) }) == nil {
				t.Errorf("the hash on line %d can be changed", i+1)
			}
		}
	}
	if flipped != 10 { // nine on the path, and the root
		t.Errorf("%d hashes were flipped", flipped)
	}
}

func TestAReceiptExposesARewriteThatKeepsToTheRules(t *testing.T) {
	run := decided(t)
	_, head := signed(t, run, run.Commits()[:7])
	receipt := audit.Receipt(run.Process, run.Latest("panel", "ben").Id, head, 120)
	audit.SignReceipt(receipt, engineKey)
	check := func(receipt *v1.Receipt, rewrite func(c []*ev.Commit) []*ev.Commit) error {
		record, _ := signed(t, run, rewrite(run.Commits()))
		if len(record.Commits) < 11 {
			record.Status, record.Outcome = aggregate.Running, 0
			audit.Sign(record, record.Keys, engineKey)
		}
		return Must(verifyText(written(t, record), engineKey.Public))(t).CheckReceipt(receipt)
	}
	same := slices.Clone[[]*ev.Commit]
	Must(0, check(receipt, same))(t)
	for want, rewrite := range map[string]func(c []*ev.Commit){
		"a different answer": func(c []*ev.Commit) { c[6].Events[0].GetResponseSubmitted().Answer.RationaleMd = "Something milder." },
		"another reviewer": func(c []*ev.Commit) {
			c[5].Actor.UserId, c[5].Events[0].GetSeatClaimed().UserId, c[6].Actor.UserId = "eve", "eve", "eve"
		},
		"another time":        func(c []*ev.Commit) { c[6].Time.Nanos++ },
		"another subject":     func(c []*ev.Commit) { c[0].Events[0].GetProcessStarted().Subject.Title = "Another paper" },
		"something before it": func(c []*ev.Commit) { c[0].Events[0].GetProcessStarted().Subject.AttemptNotes = "Added later." },
		"other files": func(c []*ev.Commit) {
			c[0].Events[0].GetProcessStarted().Subject.Artifacts[0].Sha256 = strings.Repeat("0", 64)
		},
	} {
		if err := check(receipt, func(c []*ev.Commit) []*ev.Commit { rewrite(c); return c[:7] }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := check(receipt, func(c []*ev.Commit) []*ev.Commit { return c[:6] }); err == nil || !strings.Contains(err.Error(), "does not hold") {
		t.Errorf("without the answer: %v", err)
	}

	invented := proto.CloneOf(receipt)
	if audit.SignReceipt(invented, keyOf(3)); !strings.Contains(fmt.Sprint(check(invented, same)), "not among") {
		t.Error("a stranger's receipt passed")
	}
	receipt.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		altered := proto.CloneOf(receipt)
		if altered.ProtoReflect().Clear(field); check(altered, same) == nil {
			t.Errorf("a receipt passes without its %s", field.Name())
		}
		return true
	})
}
