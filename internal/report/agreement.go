package report

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/report/stats"
	"github.com/assize/assize/internal/report/table"
)

// maxPairs is the most pairs of raters that are listed.
const maxPairs = 10_000

// GetAgreement compares one protocol's raters with each other and with known answers, its review
// nodes with each other, and audits with what they audited.
func (s *Service) GetAgreement(ctx context.Context, request *v1.GetAgreementRequest) (*v1.GetAgreementResponse, error) {
	survey, plan, err := s.surveyOne(ctx, access.GetAgreement, request.Filter)
	if err != nil {
		return nil, err
	}
	if len(request.LabelMeanings) > 0 && request.Gold == "" {
		return nil, refusal.InvalidRequest.New("label_meanings goes with gold")
	}
	response := &v1.GetAgreementResponse{LeftOut: new(v1.LeftOut)}
	agreement, gold := stats.NewAgreement(plan), stats.NewGold(plan, request.LabelMeanings)
	withRunning := request.IncludeRunning || request.Filter.Status == aggregate.Running
	open := func(row projection.Seen) bool {
		return (withRunning && row.Sight.Level == access.Everything && !row.Sight.Replaced()) || row.CountsInFull(response.LeftOut)
	}
	for process, err := range survey.Ballots(ctx, request.Gold, open) {
		if err != nil {
			return nil, err
		}
		agreement.Add(process.Ballot)
		gold.Add(process.Ballot, process.Label)
	}
	if request.Gold != "" && gold.Empty() {
		err = checkGoldName(ctx, survey, request.Gold)
	}
	if err == nil {
		response.Audits, err = compareAudits(ctx, survey)
	}
	names := s.names()
	nameOf := func(userID string) string {
		if err == nil {
			err = names.learn(ctx, userID)
		}
		return names.known[userID]
	}
	if request.Gold != "" {
		response.Gold, response.UnknownLabels = gold.Accuracy(nameOf)
		response.Unlabelled = gold.Unlabelled
	}
	pairs, total := agreement.Pairs(int(min(cmp.Or(request.MaxPairs, maxPairs), maxPairs)), nameOf)
	if response.Nodes, response.Pairs = agreement.Nodes(), pairs; err != nil {
		return nil, err
	}
	if proto.Size(&v1.GetAgreementResponse{Gold: response.Gold}) > maxListedBytes/2 {
		for _, rater := range response.Gold {
			rater.Confusion = nil
		}
	}
	for size := proto.Size(response); size > maxListedBytes && len(pairs) > 0; pairs = pairs[:len(pairs)-1] {
		size -= proto.Size(pairs[len(pairs)-1])
	}
	response.Pairs, response.PairsOmitted = pairs, uint64(total-len(pairs))
	return response, nil
}

// checkGoldName refuses a name that no subject has in its metadata.
func checkGoldName(ctx context.Context, survey *projection.Survey, name string) error {
	names, err := survey.MetadataNames(ctx, table.MaxMetadataColumns)
	switch {
	case err != nil || slices.ContainsFunc(names, func(known string) bool { return strings.EqualFold(known, name) }):
		return err
	case len(names) == 0:
		return refusal.InvalidRequest.New("no subject that you may see has %.80q in its metadata, or any other name; import the column with --keep", name)
	}
	return refusal.InvalidRequest.New("no subject that you may see has %.80q in its metadata; they have %.80q", name, names[:min(len(names), 20)])
}

func compareAudits(ctx context.Context, survey *projection.Survey) (compared []*v1.Comparison, err error) {
	counted, err := survey.Audits(ctx)
	table := stats.Confusion{}
	for i, audits := range counted {
		table.AddWords(events.Word(audits.AuditedOutcome), events.Word(audits.Outcome), uint32(audits.Count))
		if i+1 == len(counted) || counted[i+1].ProtocolID != audits.ProtocolID || counted[i+1].AuditedProtocolID != audits.AuditedProtocolID {
			compared, table = append(compared, table.Compare(audits.AuditedProtocolID, audits.ProtocolID)), stats.Confusion{}
		}
	}
	return compared, err
}
