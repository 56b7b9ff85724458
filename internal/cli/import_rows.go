package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/bulk"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/quote"
)

// A subjectRow is one subject to import, with the result of checking and starting it.
type subjectRow struct {
	bulk.Entry
	isNew bool
	// differs is set if a subject with this id was started with other content or flags.
	differs bool
	// current is set if the subject has no process under this protocol, and has one in its history.
	current  *assizev1.Process
	problems []string
}

// withProblems adds the rows' problems to found. A problem that every row has is one note, and so are the
// files of a folder that share a problem, because they have no line numbers.
func withProblems(found bulk.Findings, rows []*subjectRow) bulk.Findings {
	affected := map[string][]*subjectRow{}
	for _, r := range rows {
		for _, problem := range r.problems {
			affected[problem] = append(affected[problem], r)
		}
		if r.differs {
			const problem = "a subject with this id was started with other content or flags; give this one a new id, or undo the change"
			affected[problem] = append(affected[problem], r)
		}
	}
	for _, problem := range slices.Sorted(maps.Keys(affected)) {
		var files []string
		switch some := affected[problem]; {
		case len(rows) > 1 && len(some) == len(rows):
			found.Problemf(0, "every %s: %s", cmp.Or(textIf(some[0].Line == 0, "file"), "subject"), problem)
		case some[0].Line == 0:
			for _, r := range some {
				files = append(files, r.Subject.Id)
			}
			found.Problemf(0, "%s: %s", strings.Join(files, ", "), problem)
		default:
			for _, r := range some {
				found.Problemf(r.Line, "%s", problem)
			}
		}
	}
	return found
}

// keepProblems records err on the row and returns nil if err concerns only this row. It
// returns any other error unchanged.
func (r *subjectRow) keepProblems(err error) error {
	reasons := rowProblems(err)
	r.problems, r.differs = append(r.problems, reasons...), startedDifferently(err)
	if reasons != nil || r.differs {
		return nil
	}
	return err
}

func startedDifferently(err error) bool { return refusalOf(err).GetReason() == "idempotency_conflict" }

// findPeople gives each row's subject the ids of the submitter and the conflicted people that the row names.
func findPeople(ctx context.Context, api *remote.Client, rows []*subjectRow) error {
	ids, refusals := map[string]string{}, map[string]string{}
	for _, r := range rows {
		for i, given := range slices.Concat([]string{r.Submitter}, r.Conflicted) {
			if given == "" {
				continue
			}
			if _, asked := ids[given]; !asked {
				id, err := findUser(ctx, api, given)
				if reason := refusalOf(err).GetReason(); reason == "not_found" || reason == "invalid_request" {
					refusals[given] = quote.Sprintf("%.80q: %s", given, refusalText(err))
				} else if err != nil {
					return err
				}
				ids[given] = id
			}
			switch {
			case refusals[given] != "":
				r.problems = append(r.problems, refusals[given])
			case i == 0:
				r.Subject.SubmitterUserId = ids[given]
			default:
				r.Subject.ConflictedUserIds = append(r.Subject.ConflictedUserIds, ids[given])
			}
		}
		r.problems = slices.Compact(slices.Sorted(slices.Values(r.problems)))
	}
	return nil
}

func (r *subjectRow) check(ctx context.Context, api *remote.Client, protocolID string) error {
	var local []string
	formerTypes := map[int]string{} // the media types that earlier releases gave these files
	for i, artifact := range r.Subject.Artifacts {
		path, ok := r.Files[i]
		if !ok {
			continue
		}
		if err := bulk.Describe(artifact, path); err != nil {
			r.problems = append(r.problems, err.Error())
		}
		if artifact.MediaType == "" {
			artifact.MediaType, formerTypes[i] = mediaTypeOf(path, artifact.Key), listedMediaType(path, artifact.Key)
		}
		local = append(local, fmt.Sprintf("/subject/artifacts/%d/sha256", i))
	}
	if r.problems != nil {
		return nil
	}
	request := &assizev1.StartProcessRequest{ProtocolId: protocolID, Subject: r.Subject, CheckOnly: true}
	res, err := api.Processes.StartProcess(ctx, request)
	if startedDifferently(err) && len(formerTypes) > 0 { // an earlier release may have imported it
		for i, mediaType := range formerTypes {
			r.Subject.Artifacts[i].MediaType = mediaType
		}
		res, err = api.Processes.StartProcess(ctx, request)
	}
	r.current = res.GetCurrent()
	r.isNew = res.GetCreated() && r.current == nil
	for _, missing := range res.GetWarnings() {
		if r.isNew && !slices.Contains(local, missing.GetPath()) {
			r.problems = append(r.problems, describeProblem(missing))
		}
	}
	return r.keepProblems(err)
}

// compareWithEarlier compares the checked rows of a table with the subjects that already have a process.
// Two exports often describe one paper a little differently, so such a row is passed over with a warning.
// They can also use one id for two papers, so a known id under another title is an error.
func compareWithEarlier(ctx context.Context, api *remote.Client, protocolID string, rows []*subjectRow, found *bulk.Findings) error {
	titleOf, withTitle := map[string]string{}, map[string][]string{}
	request := &assizev1.ListProcessesRequest{Filter: &assizev1.ProcessFilter{ProtocolId: protocolID}, PageSize: maxPageSize}
	for more := true; more; more = request.PageToken != "" {
		page, err := api.Processes.ListProcesses(ctx, request)
		if err != nil {
			return err
		}
		for _, process := range page.GetProcesses() {
			key := bulk.TitleKey(process.GetSubject().GetTitle())
			titleOf[process.GetSubject().GetId()], withTitle[key] = key, append(withTitle[key], process.GetId())
		}
		request.PageToken = page.GetNextPageToken()
	}
	var changed, reused, namesakes []int
	for _, r := range rows {
		key, earlier := bulk.TitleKey(r.Subject.Title), titleOf[r.Subject.Id]
		if r.current != nil {
			earlier = bulk.TitleKey(r.current.GetSubject().GetTitle())
		}
		other := slices.IndexFunc(r.OtherIDs, func(id string) bool { return titleOf[id] != "" })
		underOtherID := r.isNew && other >= 0
		if underOtherID {
			r.isNew, r.differs, earlier = false, true, titleOf[r.OtherIDs[other]]
		}
		switch otherTitle := (r.differs || r.current != nil) && earlier != key; {
		case otherTitle && !r.Derived && !underOtherID:
			r.problems = append(r.problems, "a subject with this id was started under another title; if these ids are only row numbers or one export's keys, pass --no-id")
		case otherTitle:
			found.Warningf(r.Line, "passed over, because its DOI or content has a process under another title, %.80q; if this is another work, remove its DOI", earlier)
		case r.differs && !r.Derived && !underOtherID:
			reused = append(reused, r.Line)
		case r.differs:
			changed = append(changed, r.Line)
		case r.isNew && withTitle[key] != nil:
			switch again, err := isAmongWorks(ctx, api, r.Subject, withTitle[key]); {
			case err != nil:
				return err
			case again:
				r.isNew, changed = false, append(changed, r.Line)
			default:
				namesakes = append(namesakes, r.Line)
			}
		}
		r.differs = false
	}
	found.WarnOfLines(changed, "passed over, because its DOI or content has a process, which keeps the details that it was started with")
	found.WarnOfLines(reused, "passed over, because its id has a process, which was started with other content or flags; if this is another subject, pass --no-id or another --id")
	found.WarnOfLines(namesakes, "this is new, but has the same title as a subject that has a process")
	return nil
}

// maxNamesakes bounds the processes with its title that a row is compared with.
const maxNamesakes = 20

// isAmongWorks reports whether one of some processes, which have a subject's title, is on the same work.
func isAmongWorks(ctx context.Context, api *remote.Client, subject *assizev1.Subject, processIDs []string) (bool, error) {
	for _, id := range processIDs[:min(maxNamesakes, len(processIDs))] {
		got, err := api.Processes.GetProcess(ctx, &assizev1.GetProcessRequest{ProcessId: id})
		if err != nil || bulk.SameWork(subject, got.GetProcess().GetSubject()) {
			return err == nil, err
		}
	}
	return false, nil
}

func (r *subjectRow) start(ctx context.Context, api *remote.Client, protocolID string) (*assizev1.StartProcessResponse, error) {
	for _, path := range r.Files {
		file, err := os.Open(path)
		if err != nil {
			return nil, cannotRead(path, err)
		}
		_, err = sendFile(ctx, api, file, path)
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
	}
	return api.Processes.StartProcess(ctx, &assizev1.StartProcessRequest{ProtocolId: protocolID, Subject: r.Subject})
}
